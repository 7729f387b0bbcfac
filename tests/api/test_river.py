"""`OnlineModel` among river's own parts."""

import copy
import pickle
import subprocess
import sys

import pandas as pd
import pytest
from river import checks, compose, datasets, ensemble, evaluate, linear_model, metrics, optim
from river.preprocessing import StandardScaler

from stream_logreg import OnlineModel
from stream_logreg.store import files
from stream_logreg.store.format import Snapshot
from tests.support import learn, stream

LONG = pytest.mark.exhaustive


def taught(events, **given):
    model = OnlineModel(**given)
    for event in events:
        model.learn_one(event["features"], event["label"])
    return model


@pytest.mark.parametrize(
    "given",
    [
        {},
        pytest.param({"learning_rate": 0.1, "scale": False, "ignore": ()}, marks=LONG),
        pytest.param({"optimizer": "ftrl", "l1": 0.1, "batch_size": 8}, marks=LONG),
        pytest.param({"model": "perceptron"}, marks=LONG),
        pytest.param({"model": "adaline"}, marks=LONG),
    ],
    ids=str,
)
def test_it_passes_rivers_checks_and_skips_none(given):
    assert not OnlineModel()._unit_test_skips()
    checks.check_estimator(OnlineModel(**given))


def test_in_a_pipeline_with_late_labels_it_scores_as_rivers_own_model_does():
    def loss(model):
        pipeline, events = StandardScaler() | model, datasets.Phishing().take(300)
        return evaluate.progressive_val_score(events, pipeline, metrics.LogLoss(), delay=5).get()

    theirs = linear_model.LogisticRegression(optim.SGD(0.05), intercept_lr=0.05)
    ours = OnlineModel(learning_rate=0.05, scale=False)
    assert loss(ours) == pytest.approx(loss(theirs), abs=1e-12)
    assert ours.weights == pytest.approx(theirs.weights)
    assert ours.intercept == pytest.approx(theirs.intercept)


def test_a_pipeline_passes_it_frames_and_an_ensemble_clones_it():
    events = stream(100)
    X, y = pd.DataFrame(e["features"] for e in events), pd.Series(e["label"] for e in events)
    pipeline = compose.Select("x", "colour") | OnlineModel()
    pipeline.learn_many(X, y)
    alone = taught(events, ignore="y")
    assert pipeline.predict_proba_many(X).equals(alone.predict_proba_many(X))

    bag = ensemble.BaggingClassifier(OnlineModel(), n_models=2, seed=0)
    pairs = [(event["features"], bool(event["label"])) for event in events]
    assert evaluate.progressive_val_score(pairs, bag, metrics.Accuracy()).get() > 0.7
    assert len({each.fingerprint for each in bag}) == 2


@pytest.mark.parametrize(
    "copy_of",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.clone(include_attributes=True),
    ],
    ids=["deepcopy", "pickle", "clone with attributes"],
)
def test_a_copy_goes_on_as_the_original_would_and_apart_from_it(copy_of):
    *events, last = stream(300)
    original = taught(events, l2=0.01)
    before, copied = original.fingerprint, copy_of(original)
    copied.learn_one(last["features"], last["label"])
    assert copied.fingerprint == taught([*events, last], l2=0.01).fingerprint
    assert (original.fingerprint, copied.settings) == (before, {"l2": 0.01})


def test_a_loaded_models_clone_has_its_settings_and_none_of_its_weights(tmp_path):
    given, events = {"optimizer": "ftrl", "ignore": ["y"], "scale": False}, stream(50)
    files.save(tmp_path / "model", Snapshot(learn(events, **given)[0]))
    loaded = OnlineModel.load(tmp_path / "model")
    assert loaded.clone().settings == given
    assert loaded.clone().fingerprint == OnlineModel(**given).fingerprint
    assert loaded.clone({"l1": 2.0}).settings == given | {"l1": 2.0}


def test_a_loaded_model_keeps_a_feature_that_has_the_labels_name(tmp_path):
    events = [{"features": {"label": "ab"[n % 2]}, "label": n % 2} for n in range(20)]
    files.save(tmp_path / "model", Snapshot(learn(events)[0]))
    loaded = OnlineModel.load(tmp_path / "model")
    assert loaded.score_one({"label": "a"}) < 0 < loaded.score_one({"label": "b"})


@pytest.mark.parametrize("given", [{}, {"derive": False, "prior": 0.2}], ids=str)
def test_reasons_and_the_intercept_add_up_to_the_logit(given):
    model, x = taught(stream(300), **given), {"x": -2, "y": 4.5, "colour": "red", "unknown": 1}
    before, reasons = model.fingerprint, model.reasons_one(x)
    assert reasons.keys() == {"x", "y", "colour"}
    assert sum(reasons.values()) + model.intercept == pytest.approx(model.score_one(x), abs=1e-9)
    assert model.reasons_one(x, 1) == {"x": reasons["x"]}
    assert model.fingerprint == before
    with pytest.raises(ValueError, match="count"):
        model.reasons_one(x, 0)


def test_weights_and_reasons_go_by_output():
    model = OnlineModel(label=["click", "buy"], learning_rate=1.0)
    assert model.weights == {"click": {}, "buy": {}}
    model.learn_one({"page": "a"}, {"click": 1, "buy": 0})
    assert model.weights == {"click": {"page=a": 0.5}, "buy": {"page=a": -0.5}}
    assert model.reasons_one({"page": "a"}) == {"click": {"page": 0.5}, "buy": {"page": -0.5}}


def test_the_command_line_needs_no_river_and_the_api_no_pandas():
    program = """if True:
        import sys
        sys.modules["pandas"] = None
        import stream_logreg.cli.main, stream_logreg.cli.service
        assert "river" not in sys.modules
        from stream_logreg import OnlineModel
        assert OnlineModel().step == 0
    """
    subprocess.run([sys.executable, "-c", program], check=True)
