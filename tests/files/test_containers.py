"""Folders of parts, and the dialects in which common tools write tables."""

import gzip
import json

import duckdb
import pytest

from stream_logreg.errors import FatalError
from tests.events.test_sources import ROWS, as_csv, lines, replayed
from tests.files.support import read
from tests.harness import cli
from tests.support import model_of, write_events


def as_parquet(rows, path):
    source = write_events(path.with_name(".rows"), rows)
    duckdb.read_json(str(source), hive_partitioning=False).write_parquet(str(path))


WRITERS = {
    ".csv": lambda rows, path: path.write_text(as_csv(rows).rstrip()),
    ".csv.gz": lambda rows, path: path.write_bytes(gzip.compress(as_csv(rows).encode("utf-8-sig"))),
    ".json": lambda rows, path: path.write_text(json.dumps(rows)),
    "": lambda rows, path: path.write_text(lines(dict)(rows).rstrip()),
    ".snappy.parquet": as_parquet,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_folder_is_read_as_one_file(tmp_path, suffix):
    for number in range(12):
        (folder := tmp_path / f"day={number // 6}").mkdir(exist_ok=True)
        WRITERS[suffix](ROWS[5 * number :][:5], folder / f"part-{number}{suffix}")
    (tmp_path / "_SUCCESS").write_text("{}")
    (tmp_path / f"empty{suffix}").touch()
    assert replayed(tmp_path) == model_of(ROWS)
    assert len(set(read(tmp_path).records.offsets.tolist())) == len(ROWS)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "holds no file"),
        ({"a.csv": "x,label\n1,1\n", "b.jsonl": "{}"}, "two kinds: a.csv and b.jsonl"),
        ({"a.csv": "x,label\n1,1\n", "b.csv": "label,x\n1,7\n"}, "b.csv does not have the header"),
        ({"a.csv": "x,label\n1,1\n", "b.csv": "x,label\n\0,1\n"}, "line 2 of .*b.csv has a NUL"),
    ],
)
def test_a_folder_whose_files_do_not_go_together_is_refused(tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(FatalError, match=cause):
        read(tmp_path)


def table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return read(tmp_path / "t.csv")


def test_a_backslash_escapes_a_quote_only_where_the_row_needs_it(tmp_path):
    rows = [r'"say \"a, b\" \\",1', r'"C:\",1', r'"{""a"": ""\""""}",1', r"C:\x,1"]
    notes = table(tmp_path, "\n".join(["note,label", *rows])).column("note")
    assert notes == ['say "a, b" \\', "C:\\", r'{"a": "\""}', r"C:\x"]


def test_rows_may_have_names_with_no_heading(tmp_path):
    found = table(tmp_path, '"x","label"\n"1",0.5,1\n"2",1.5,0\n"x","label"\n"3",2.5,1\n')
    assert found.events == [{"x": 0.5 + n, "label": (n + 1) % 2} for n in range(3)]


def test_a_last_column_with_no_heading_is_not_taken_for_those(tmp_path):
    found = table(tmp_path, "id,label\n1,0,5.5\n2,1,6.5\n3,1,7.5\n")
    assert (found.events, len(found.rejects)) == ([], 3)


@pytest.mark.parametrize("ruler", ["-,-----", "====,====="])
def test_a_ruler_under_the_header_is_passed_over(tmp_path, ruler):
    found = table(tmp_path, f"x,label\n{ruler}\n1,1\n")
    assert (found.events, found.rejects) == ([{"x": 1, "label": 1}], {})


def test_a_second_header_is_named(tmp_path):
    with pytest.raises(FatalError, match=r"'kg' on line 2.*delete that line"):
        table(tmp_path, "x,label\nkg,0 or 1\n1.5,1\n2.5,0\n3.5,1\n")


def test_objects_may_have_nothing_between_them(tmp_path):
    (path := tmp_path / "t").write_text('{"a": "}{"}\n{"a": 1}{"a": 2} {"a": 3}\n{"a": 4}')
    assert read(path).column("a") == ["}{", 1, 2, 3, 4]


def test_a_joined_line_does_not_make_a_later_fault_fatal(tmp_path):
    lines = ['{"a": 1, "label": 1}{"a": 2, "label": 0}', '{"a": "cut', '{"a": 3, "label": 1}'] * 9
    (path := tmp_path / "t").write_text("\n".join(lines))
    report = cli("replay", path, "--json", "--keep-going").json
    assert (report["predictions"], report["rejected"]) == (27, 9)
