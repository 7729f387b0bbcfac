"""A frame gives just what its rows give one by one."""

import numpy as np
import pandas as pd
import pytest

from stream_logreg import OnlineModel
from stream_logreg.events.records import BadEventError

ROWS = 150
N = np.arange(ROWS)
NUMBERS = {
    "float": np.where(N % 7, np.sin(N), np.nan),
    "single": np.cos(N).astype(np.float32),
    3: N % 5 - 2,
    "e\u0301": N % 2 == 0,
    "nullable": pd.array([None if n % 4 == 0 else n % 3 for n in range(ROWS)], "Int64"),
    "maybe": pd.array([None, True, False] * (ROWS // 3), "boolean"),
    "sparse": pd.arrays.SparseArray(N % 9 == 0, dtype=np.uint8, fill_value=0),
    "empty": np.full(ROWS, np.nan),
    "huge": 2**60 + N % 3,
    "long name " * 30: N / 8,
}
TEXTS = {
    "text": [None if n % 5 == 0 else f"Größe {n % 4}" * (n % 3) for n in range(ROWS)],
    "object": pd.array(["a", "12", None] * (ROWS // 3), object),
    "category": pd.Categorical.from_codes(N % 3 - 1, ["u", "v"]),
    "when": pd.to_datetime(np.where(N % 6, N * 10_000 + 1.7e9, np.nan), unit="s"),
}
NESTED = {"cell": [[1, True, {"k": n % 2}, ["a", "b"], '{"j": 1}'][n % 5] for n in range(ROWS)]}
LABELS = pd.Series([None if n % 11 == 0 else n % 3 == 0 for n in range(ROWS)], N, "boolean")


def frame_of(columns):
    return pd.DataFrame(columns, index=N[::-1])


@pytest.mark.parametrize("columns", [NUMBERS, NUMBERS | TEXTS, TEXTS | NESTED, {}], ids=len)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"derive": False, "missing": ["1", "a"], "ignore": ["s*", "when"]},
        {"categorical": ["3", "maybe"], "cross": "3:text"},
        {"derive": False, "categorical": "3", "cross": "3:category", "text": "text"},
        {"only": ["float", "text"], "batch_size": 4, "text": "text"},
    ],
    ids=str,
)
def test_a_frame_is_learned_and_scored_as_its_rows_are(monkeypatch, columns, given):
    monkeypatch.setattr("stream_logreg.api.frames._RUN_ROWS", 40)
    monkeypatch.setattr("stream_logreg.api.model._STEP_EVENTS", 64)
    X, weights = frame_of(columns), N % 4
    rows, one, many = (
        X.to_dict("records") or [{}] * ROWS,
        OnlineModel(**given),
        OnlineModel(**given),
    )
    for x, y, w in zip(rows, LABELS, weights, strict=True):
        one.learn_one(x, y, w)
    many.learn_many(X, LABELS, weights)
    assert (many.step, many.fingerprint) == (one.step, one.fingerprint)
    found = many.predict_proba_many(X)
    assert found.index.equals(X.index)
    assert found.to_dict("records")[:20] == [one.predict_proba_one(x) for x in rows[:20]]
    assert many.predict_many(X).tolist()[:20] == [one.predict_one(x) for x in rows[:20]]
    assert many.score_many(X).tolist()[:20] == [one.score_one(x) for x in rows[:20]]


def test_a_column_of_numbers_can_be_made_categories():
    model = OnlineModel(categorical="3")
    model.learn_many(frame_of(NUMBERS | TEXTS), LABELS)
    assert model.weights.keys() & {"3", "3=-1"} == {"3=-1"}


def test_a_frames_row_is_read_as_its_dict_and_what_is_no_mapping_is_refused():
    X, of_rows, of_dicts = frame_of(TEXTS | {"n": N})[:20], OnlineModel(), OnlineModel()
    for at, x in enumerate(X.to_dict("records")):
        of_rows.learn_one(X.iloc[at], at % 2)
        of_dicts.learn_one(x, at % 2)
    assert of_rows.fingerprint == of_dicts.fingerprint
    assert of_rows.score_one(X.iloc[-1]) == of_dicts.score_one(x)
    for bad in (X[:1], [1, 2], np.ones(2), '{"n": 1}', None, pd.Series([1, 2], ["n", "n"])):
        with pytest.raises(BadEventError, match=r"mapping|same name"):
            of_rows.score_one(bad)


@pytest.mark.parametrize("label", ["fraud", "outcome.fraud", "features.fraud"])
def test_the_label_is_never_a_feature(label):
    X, y = pd.DataFrame({"n": N[:20]}), N[:20] % 2
    clean, many, one = (OnlineModel(label=label) for _ in range(3))
    clean.learn_many(X, y)
    many.learn_many(X.assign(**{label.removeprefix("features."): y}), y)
    for n, each in enumerate(y):
        leak = {"outcome": {"fraud": each}} if label == "outcome.fraud" else {"fraud": each}
        one.learn_one({"n": n} | leak, each)
    assert clean.fingerprint == many.fingerprint == one.fingerprint


@pytest.mark.parametrize("more", [{}, {"list": [[]] * 3}], ids=["by columns", "by rows"])
def test_pandas_own_types_are_seconds_text_and_categories(more):
    columns = {
        "wait": pd.to_timedelta([1, 2, None], unit="min"),
        "month": pd.PeriodIndex(["2030-01", "2030-01", None], freq="M"),
        "band": pd.cut([1, 1, np.nan], [0, 5]),
        "shop": pd.Categorical([10, 10, None]),
    }
    model, by_hand = OnlineModel(), OnlineModel()
    model.learn_many(pd.DataFrame(columns | more), [1, 0, 1])
    same = {"month": "2030-01", "band": "(0, 5]", "shop": ["10"]}
    by_hand.learn_one(same | {"wait": 60}, 1)
    by_hand.learn_one(same | {"wait": np.timedelta64(120 * 10**9, "ns")}, 0)
    by_hand.learn_one({}, 1)
    assert model.fingerprint == by_hand.fingerprint
    assert [name for name in model.weights if "shop" in name] == ["shop=10"]


def test_several_outputs_and_no_rows():
    model, X = OnlineModel(label=["click", "buy"]), pd.DataFrame({"page": ["a"] * 20})
    model.learn_many(X, pd.DataFrame({"click": ["yes"] * 20, "buy": [0, None] * 10}))
    model.learn_many(X, {"click": [1] * 20})
    model.learn_many(X[:0], {"click": []})
    assert model.step == 40
    decided = {name: each.tolist() for name, each in model.predict_many(X[:1]).items()}
    assert decided == {"click": [True], "buy": [False]}
    assert model.predict_proba_many(X[:0])["buy"].shape == (0, 2)


@pytest.mark.parametrize(
    ("X", "y", "w", "error", "words"),
    [
        (pd.DataFrame({"a": [1, np.inf]}), [0, 1], 1, BadEventError, "outside"),
        (pd.DataFrame({"a": [1, object()]}), [0, 1], 1, BadEventError, "no feature.*'a'"),
        (pd.DataFrame({"1": [1, 2], 1: [1, 2]}), [0, 1], 1, BadEventError, "same name"),
        (pd.DataFrame({"é": [None, 2], "e\u0301": [1, 2]}), [0, 1], 1, BadEventError, "twice"),
        (pd.DataFrame({"a": [1, 2]}), [0, 2], 1, BadEventError, "label"),
        (pd.DataFrame({"a": [1, 2]}), [0, 1], [1, -1], BadEventError, "weight"),
        (pd.DataFrame({"a": [1, 2]}), [0], 1, ValueError, "2 rows"),
        (np.ones((2, 2)), [0, 1], 1, TypeError, "DataFrame"),
    ],
)
def test_a_bad_frame_changes_nothing(X, y, w, error, words):
    model = OnlineModel()
    with pytest.raises(error, match=words):
        model.learn_many(X, y, w)
    assert model.fingerprint == OnlineModel().fingerprint


def test_what_numpy_holds_is_read_as_pythons_own():
    ours, theirs, many = OnlineModel(), OnlineModel(), OnlineModel()
    x = {"d": np.array([{1: 2.0}, {2020: 3.0}], object), "long": np.longdouble(1.5)}
    ours.learn_one(x, 1)
    many.learn_many(pd.DataFrame({name: [value] for name, value in x.items()}), [1])
    theirs.learn_one({"d": [{"1": 2.0}, {"2020": 3.0}], "long": 1.5}, 1)
    assert ours.fingerprint == many.fingerprint == theirs.fingerprint
