"""CSV and TSV as people save them: the clean file's events, or a message that names the cause."""

import bz2
import gzip
import lzma
import tracemalloc

import pytest
import zstandard

from stream_logreg.errors import FatalError, SettingError
from stream_logreg.events.parser import Parser
from stream_logreg.files.source import open_file
from tests.files.support import read
from tests.support import settings

CLEAN = 'id,amount,city,member,label\n1,1234.5,Oslo,true,1\n2,,"Paris, TX",false,0\n3,-0.25,,,\n'
EVENTS = [
    {"id": 1, "amount": 1234.5, "city": "Oslo", "member": True, "label": 1},
    {"id": 2, "city": "Paris, TX", "member": False, "label": 0},
    {"id": 3, "amount": -0.25},
]


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"Paris{separator}", "Paris,")


AS_SAVED = {
    "clean": CLEAN,
    "tabs": separated("\t"),
    "pipes": separated("|"),
    "decimal commas": separated(";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "accounting": CLEAN.replace("1234.5", "$1 234.5").replace("-0.25", "($0.25)"),
    "percent": CLEAN.replace("-0.25", "−25%"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "title": "Orders, by day\nExported,2024\n\n" + CLEAN,
    "padded title": "Orders,,,,\n,,,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + separated(";"),
    "empty rows": CLEAN.replace("\n", "\n\n , ,,,\n"),
    "spaces": separated("  ,  ").replace("Paris,  ", "Paris, ").replace("Paris  ,  ", "Paris, "),
    "letter case": CLEAN.replace("id,", "ID,").replace("label", "Label").replace("true", "TRUE"),
    "markers": CLEAN.replace("2,,", "2,?,").replace("-0.25,,,", "-0.25,NULL,NA,NA"),
    "pandas": ",".join(["", CLEAN]).replace("\n1", "\n0,1.0").replace("\n2", "\n1,2.0")
    .replace("\n3", "\n2,3.0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("\n2", "\n\ufeffid,amount,city,member,label\n2"),
}  # fmt: skip


@pytest.fixture
def table(tmp_path):
    def write_and_read(text, name="t.csv", **given):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / name, **given)

    return write_and_read


def column(*cells):
    return "x;label\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_events(table, text):
    found = table(text)
    assert (found.events, found.rejects) == (EVENTS, {})
    kinds = [kind for kind in found.fields.values() if kind != "ignored"]
    assert kinds == ["id", "number", "category", "boolean", "label"]


CODECS = {"gz": gzip, "bz2": bz2, "xz": lzma, "ZST": zstandard}


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed_in_one_frame_or_several(table, suffix):
    for parts in ([CLEAN], [CLEAN[:40], "", CLEAN[40:]]):
        content = b"".join(CODECS[suffix].compress(part.encode()) for part in parts)
        assert table(content, f"it's [a]*.csv.{suffix}").events == EVENTS


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_compressed_file_that_is_cut_short_fails(table, name, suffix):
    text = "x,label\n" + "".join(f"{n / 7},1\n" for n in range(9000))
    frame = CODECS[suffix].compress(text.encode())
    assert len(table(frame, f"{name}.{suffix}").records) >= 9000
    for cut in (frame[:5], frame[: len(frame) // 2], frame[:-1], frame + frame[:-20]):
        with pytest.raises(FatalError, match="cannot read"):
            table(cut, f"{name}.{suffix}")


@pytest.mark.parametrize(
    ("cells", "given", "kind", "values"),
    [
        (["02139", "10001"], {}, "category (leading zeros)", ["02139", "10001"]),
        (["01", "120"], {"numeric": ("X",)}, "number", [1, 120]),
        (["12345678", "123456e1", "68fd1e64"], {}, "category", None),
        (["PC 17599", "113803", "373450", "A/5 21171", "330877"], {}, "category", None),
        ([f"{n}590-V{chr(65 + n)}VEG" for n in range(20)], {}, "category", None),
        (["a", "b", "7"], {}, "category", None),
        (["yes", "no", "none"], {}, "category", None),
        (["NO", "NA"], {}, "category", None),
        (["2024-01-02", "2024-01-03"], {}, "category (dates)", None),
        (["7.0", "8", ""], {"categorical": "X"}, "category", ["7", "8", None]),
        (["1", "2", "4+"], {"ignore": "x"}, "ignored", [None] * 3),
        (["1", "-999", "unknown"], {"missing": ("-999", "unknown")}, "number", [1, None, None]),
        (["1,234", "0,5"], {}, "number", [1.234, 0.5]),
        (["1,234", "0.5"], {}, "number", [1234, 0.5]),
        (["1.234"], {"decimal": "comma"}, "number", [1234]),
        (["1.1%", "1E-3", "5-", "12,34,567.5"], {}, "number", [0.011, 0.001, -5, 1234567.5]),
        (["'51.26", '="48.5"'], {}, "number", [51.26, 48.5]),
        (['="02139"', '="10001"'], {}, "category (leading zeros)", None),
        (["", "?"], {}, "empty", [None, None]),
    ],
)
def test_how_a_column_is_read(table, cells, given, kind, values):
    found = table(column(*cells), **given)
    assert found.fields["x"] == kind
    assert found.column(given.get("categorical", *given.get("numeric", "x"))) == (values or cells)


@pytest.mark.parametrize(
    "form", ["{}.26K", "{}K", "{}MB", "R$ {}.26", "{}.5°C", "{} km/h", "${}.5M", "SEK {}.50", "<{}"]
)
@pytest.mark.parametrize("strays", [[], ["unknown"] * 50])
def test_numbers_with_text_attached_are_refused(table, form, strays):
    with pytest.raises(FatalError, match=r"text attached.*line 2.*--categorical"):
        table(column(*map(form.format, range(20)), *strays))


@pytest.mark.parametrize(
    "form", ["v{}", "v1.{}", "basic.{}y", "RTX 30{}", "iPhone {}", "{}A", "02139-{:04}", "{:06}ab"]
)
def test_names_with_digits_are_categories(table, form, caplog):
    assert table(column(*map(form.format, range(20)))).fields["x"] == "category"
    assert not caplog.text


def test_a_few_numbers_among_words_are_pointed_out(table, caplog):
    table(column("Golf", "Polo", 911))
    assert "'911' on line 4" in caplog.text


def test_prose_over_several_lines_is_one_cell(table):
    note = "Dear Ann, hello\nwell, then\nbye"
    assert table(f'x,label\n"{note}",1\n').column("x") == [note]


def test_another_column_settles_the_decimal_mark(table):
    assert table("a;b\n1.234;0,5\n").events == [{"a": 1234, "b": 0.5}]
    assert table("a,b\n1.234,5\n").events == [{"a": 1.234, "b": 5}]


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        (column(1, 2, "#DIV/0!"), ["'x'", "'#DIV/0!' on line 4", "--missing", "--categorical"]),
        (column(*range(60_000), "oops"), ["'oops' on line 60002"]),
        (column(*range(20), *["unknown"] * 50), ["'unknown' on line 22", "--missing=unknown"]),
        (column(*(f"{n} kg" for n in range(20))), ["'0 kg' on line 2", "--categorical"]),
        (column(*range(20), *["a", "b", "c", "d"] * 9), ["'a' on line 22", "--missing"]),
        (column(*range(9), *["unknown"] * 14), ["'unknown' on line 11", "--missing=unknown"]),
        (column('"abc', *["w"] * 299, 'it is 5"'), ["runs to line 302", "line 2", "--no-quotes"]),
        ('a,b,label\n"x,y,1\nz,5",0\n', ["runs to line 3"]),
        (column("1.234", 5), ["'1.234' on line 2", "--decimal"]),
        (column("1.5", "2,5"), ["'1.5' on line 2", "'2,5' on line 3"]),
        (column("$1", "€1"), ["mixes units", "line 3"]),
        (column("007", 1234), ["'007' on line 2", "--numeric", "--categorical"]),
        ("x,x,label\n1,2,1\n", ["columns 1 and 2", "'x'"]),
        ("x,Label,LABEL\n1,0,1\n", ["columns 2 and 3", "'label'"]),
        ("x,,label\n1,,1\n1,b,0\n", ["column 2 has no name", "'b' on line 3"]),
        ("1,2,0\n3,4,1\n", ["line 1", "add a header"]),
        ("x:label\n1:0\n", ["line 1", "--separator"]),
        ('x,label\n"a,1\nb,0\n', ["quote on line 2", "--no-quotes"]),
        ('x,label\nc,1\n"a,1\n"b",0\n', ["quote on line 3"]),
        ("x,label\na,1\né,1\n".encode("latin-1"), ["line 3", "not UTF-8"]),
        (CLEAN.encode("utf-16"), ["line 1", "not UTF-8"]),
        ("x,label\n" + "a" * 2**22, ["line 2", "too long"]),
        ("\n", ["empty"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_ambiguous_file_is_refused_with_the_cause(table, text, causes):
    with pytest.raises(FatalError) as raised:
        table(text)
    assert all(cause in str(raised.value) for cause in causes), raised.value


def test_settings_settle_the_layout(table):
    assert table("x:label\n1:0\n", "t.txt", separator=":").events == [{"x": 1, "label": 0}]
    assert table("a,b\n0,1\n5,6\n", header_line=2).events == [{"0": 5, "1": 6}]
    assert table('x\tlabel\n"a\t1\nb\t0\n', quotes=False).column("x") == ['"a', "b"]
    assert table("x,x,label\n1,2,1\n", ignore="x").fields == {"x": "ignored", "label": "label"}
    with pytest.raises(SettingError, match="must be a file"):
        read("-", separator=",")


def test_every_row_is_an_event_or_a_reject_at_its_own_line(table):
    text = 'Title\n\nx,note,label\n1,"two\nlines",1\n\n2,5" disk,0\n3,a\n4,a,b,1\ninf,a,1\nz,a,0\n'
    found = table(text, numeric=("x",))
    assert [record.offset + 1 for record in found.records] == [4, 7, 8, 9, 10, 11]
    assert found.column("note") == ["two\nlines", '5" disk']
    causes = {8: "2 cells", 9: "4 cells", 10: "'inf'", 11: "'z'"}
    assert all(causes[line] in message for line, message in found.rejects.items())
    assert found.records[2].value == b"3,a"


def test_labels_and_weights_are_left_for_the_parser_to_judge(table):
    found = table("x;weight;label\n1;0,5;1,0\n2;heavy;Yes\n3;;maybe\n", weight="weight")
    assert found.column("weight") == [0.5, "heavy", None]
    assert found.column("label") == [1, "Yes", "maybe"]
    assert table(column(1).replace(";1", ";01") + "2;none", positive="01").column("label") == [
        "01",
        "none",
    ]


def test_a_row_with_only_a_label_is_a_late_label_only_where_it_could_be_joined(table):
    assert table("id,x,label\n1,,1\n").events == [{"id": 1, "label": 1, "features": {}}]
    assert table("id,time,x,label\n1,5,,1\n").events == [{"id": 1, "time": "5", "label": 1}]
    assert table("id,label\n1,1\n").events == [{"id": 1, "label": 1}]


def test_an_ignored_column_does_not_make_an_event_of_a_late_label(table):
    found = table("id,time,Type,x,label\n1,5,view,2,\n1,6,click,,1\n", ignore="type")
    events = Parser(settings(ignore="type", label_window="5m")).parse(found.records).events
    assert (list(events.has_features), list(events.labels[:, 0] == 1)) == ([1, 0], [0, 1])


def test_a_column_named_features_is_one_feature_among_the_rest(table):
    [event] = table("features,x,label\npool,2,1\n").events
    assert event == {"label": 1, "features": {"features": "pool", "x": 2}}


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_logreg.files.tables.rows.BLOCK_CHARACTERS", 5000)
    peaks = []
    for rows in (2000, 16_000):
        (tmp_path / "t.csv").write_text(column(*(f"user-{n}" for n in range(rows))))
        tracemalloc.start()
        source = open_file(str(tmp_path / "t.csv"), settings())
        assert sum(map(len, source.batches())) == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
