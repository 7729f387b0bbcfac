"""Parquet's types as events."""

import gzip

import duckdb
import pytest

from stream_logreg.errors import FatalError
from tests.files.support import read


@pytest.fixture
def parquet(tmp_path):
    def write(query):
        path = tmp_path / "t.parquet"
        duckdb.sql(query).write_parquet(str(path), row_group_size=2048)
        return path

    return write


def test_each_type_has_a_json_form(parquet):
    found = read(
        parquet("""
            select 7 as "ID", 1.25::decimal(9, 2) as price, ['a', 'b'] as tags, true as member,
                [0.5, 'nan'::double] as vector, {'age': 41} as "user", map {'k': 1} as counts,
                timestamptz '2020-01-01 01:00:00+01' as "Time", date '2020-01-02' as "day",
                'nan'::double as gap, null::int as blank, 0 as __index_level_0__, 1 as "LABEL"
        """)
    )
    assert found.events == [
        {
            "id": 7,
            "price": 1.25,
            "tags": ["a", "b"],
            "member": True,
            "vector": [0.5, None],
            "user": {"age": 41},
            "counts": {"k": 1},
            "time": "2020-01-01 00:00:00+00",
            "day": "2020-01-02",
            "label": 1,
        }
    ]
    assert " ".join(found.fields.values()) == (
        "id number tokens boolean vector object object time category (dates) number number"
        " ignored label"
    )


def test_infinity_rejects_its_row_unless_its_column_is_ignored(parquet):
    path = parquet("select unnest([1, '-inf'::double, 3]) as x, 1 as label")
    assert read(path).column("x") == [1, 3]
    assert "-Infinity" in read(path).rejects[2]
    assert not read(path, ignore="x").rejects


def test_numbers_in_strings_are_read_and_codes_are_kept(parquet):
    found = read(
        parquet("""
            select unnest(['1.5', ' 20', 'NA', null]) as x, 'v1' as version,
                unnest(['94103', '10001', null, null]) as zip
        """)
    )
    assert found.fields == {"x": "number (from strings)", "version": "category", "zip": "category"}
    assert found.column("x") == [1.5, 20, None, None]
    assert found.column("zip")[:2] == ["94103", "10001"]


def test_strings_in_doubt_stop_the_command_until_a_flag_settles_them(parquet):
    path = parquet("select unnest(['1', '20', 'unknown']) as x")
    with pytest.raises(FatalError, match="'unknown' on line 3"):
        read(path)
    with pytest.raises(FatalError, match="a code or a number"):
        read(path, missing=("unknown",))
    assert read(path, missing=("unknown",), numeric=("x",)).column("x") == [1, 20, None]
    assert list(read(path, numeric=("x",)).rejects) == [3]
    assert read(path, categorical="x").column("x") == ["1", "20", "unknown"]


def test_columns_beside_the_features_are_reported_as_ignored(parquet):
    found = read(parquet("select [1, 2] as features, 5 as other, 1 as label"))
    assert found.fields == {"features": "vector", "other": "ignored", "label": "label"}
    assert found.column("features") == [[1, 2]]


def test_rows_keep_their_order_and_every_bit(parquet):
    found = read(parquet("select range as id, range / 7 as x from range(10000)"))
    assert found.column("x") == [number / 7 for number in range(10_000)]
    assert [record.offset for record in found.records] == list(range(10_000))


def test_names_are_never_patterns_or_sql(parquet, tmp_path):
    name = "x\"); select error('injected'); --"
    path = parquet(f'select 1 as "{name.replace(chr(34), chr(34) * 2)}"')
    (tmp_path / "key=value").mkdir()
    path = path.rename(tmp_path / "key=value" / "*'.parquet")
    parquet("select 2 as other").rename(path.with_name("a'.parquet"))
    assert read(path).events == [{name: 1}]


@pytest.mark.parametrize("compress", [gzip.compress, bytes])
def test_a_name_that_ends_in_gz(parquet, tmp_path, compress):
    (tmp_path / "t.parquet.gz").write_bytes(compress(parquet("select 1 as x").read_bytes()))
    assert read(tmp_path / "t.parquet.gz").events == [{"x": 1}]


def test_a_truncated_file_fails(parquet):
    path = parquet("select 1 as x")
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(FatalError, match=r"cannot read .*t\.parquet as Parquet"):
        read(path)


@pytest.mark.parametrize("cell", ["repeat('a', 1000000)", "repeat([1::tinyint], 19000)"])
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(tmp_path, cell):
    path, options = (
        tmp_path / "t.parquet",
        "compression zstd, string_dictionary_page_size_limit 9e6",
    )
    duckdb.sql(
        f"copy (select {cell} as v, i % 2 as label from range(2048) t(i)) to '{path}' ({options})"
    )
    assert path.stat().st_size < 5000
    with pytest.raises(FatalError, match="unpack to over 400 MB"):
        read(path)
    assert len(read(path, ignore="v").events) == 2048
