import bz2
import gzip
import io
import json
import lzma
import sys

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from baserate.errors import BaserateError
from baserate.events import parser as parser_module
from baserate.events.batches import merge
from baserate.events.fields import Field
from baserate.events.files import read_files, read_raw
from baserate.events.formats import streams
from baserate.events.sources import total_bytes
from tests.support.parsing import column, content, decision, lines, parse, parser, reasons

RECORDS = [decision(id=f"tx{number}", score=number / 100, region="eu") for number in range(100)]


def avro(codec="null"):
    fields = [{"name": name, "type": ["string", "double"]} for name in RECORDS[0]]
    stream = io.BytesIO()
    schema = {"type": "record", "name": "decision", "fields": fields}
    fastavro.writer(stream, schema, RECORDS, codec)
    return stream.getvalue()


FILES = {
    "a.jsonl": lines(RECORDS),
    "a.json": json.dumps(RECORDS, indent=2).encode(),
    "indented.json": "\n".join(json.dumps(one, indent=2) for one in RECORDS).encode(),
    "a.csv": pd.DataFrame(RECORDS).to_csv().encode(),
    "a.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "a.avro": avro(),
}
FILES |= {f"{name}.gz": gzip.compress(data) for name, data in FILES.items()}
FILES |= {
    f"{name}.{suffix}": pa.compress(FILES[name], codec, asbytes=True)
    for name in ("a.jsonl", "a.parquet")
    for suffix, codec in (("zst", "zstd"), ("lz4", "lz4"))
} | {"a.csv.bz2": bz2.compress(FILES["a.csv"])}
FILES |= {f"{codec}.avro": avro(codec) for codec in ("snappy", "zstandard")}


def read(*paths):
    return merge(read_files(parser(), "decisions", list(map(str, paths))))


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rows_by_every_way_in(name, tmp_path, monkeypatch):
    (tmp_path / name).write_bytes(FILES[name])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(FILES[name]))))
    uploaded = parser().upload("decisions", FILES[name], "application/octet-stream", "body")
    for batch in (read(tmp_path / name), read("-"), uploaded):
        assert content(batch) == content(parse(RECORDS))


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "a.jsonl.gz"])
def test_a_file_is_read_in_pieces_with_its_progress(name, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(streams, "ROWS_AT_ONCE", 25)
    (tmp_path / name).write_bytes(FILES[name])
    paths, progress = [str(tmp_path / name)], []
    batches = list(read_files(parser(), "decisions", paths, progress.append))
    assert max(len(batch.decisions["fraud"]) for batch in batches) <= 30
    first = 2 if name == "a.csv" else 1
    assert column(merge(batches), "position") == list(range(first, first + 100))
    assert sum(progress) == total_bytes(paths) == len(FILES[name])


def test_folders_and_globs_name_each_data_file_once(tmp_path):
    for name in ("day=1/a.csv", "day=2/a.jsonl.gz"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(FILES[name.partition("/")[2]])
    for name in ("_SUCCESS", ".a.csv.crc", "README.md"):
        (tmp_path / name).write_text("not events")
    assert len(read(tmp_path).decisions["fraud"]) == 200
    assert len(read(tmp_path / "*/a.*", tmp_path / "day=1/a.csv").decisions["fraud"]) == 200
    with pytest.raises(BaserateError, match="matches no file"):
        read(tmp_path / "*.parquet")


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.jsonl.zst", "a.parquet", "a.avro"])
def test_a_truncated_file_is_an_error_that_names_it(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name][:-30])
    with pytest.raises(BaserateError, match=f"cannot read .*{name}"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_UPLOAD_BYTES", 5000), ("MAX_UPLOAD_RECORDS", 99)]
)
def test_an_upload_that_unpacks_past_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(parser_module, limit, value)
    for name in ("a.jsonl.gz", "a.jsonl.zst"):
        with pytest.raises(BaserateError, match="split it"):
            parser().upload("decisions", FILES[name], "", "body")


def test_parquet_with_long_lists_is_read_in_fewer_rows_at_once(tmp_path):
    vectors = pa.FixedSizeListArray.from_arrays(pa.repeat(0.5, 3_000 * 4_096), 4_096)
    pq.write_table(pa.table({"id": range(3_000), "text": vectors}), path := tmp_path / "a.parquet")

    def sizes(name):
        chunks = read_raw([str(path)], [Field(name, "text", (name,))])
        return [len(chunk.positions) for _, chunk in chunks]

    assert (sizes("text"), sizes("id")) == ([2_048, 952], [3_000])


@pytest.mark.parametrize("as_array", [True, False])
def test_pythons_nan_in_indented_json_costs_only_its_value(as_array):
    records = [RECORDS[0] | {"size": float("nan")}, RECORDS[1] | {"score": float("inf")}]
    parts = [records] if as_array else records
    body = "\n".join(json.dumps(one, indent=2) for one in parts).encode()
    batch = parser().upload("decisions", body, "", "body")
    assert (column(batch, "position"), reasons(batch)) == ([1], [(2, "bad_score")])


def test_an_array_among_lines_is_refused_alone():
    batch = parser().upload("decisions", lines([b'[{"id": 1}]', RECORDS[0]]), "", "body")
    assert (column(batch, "position"), reasons(batch)) == ([2], [(1, "invalid_json")])


def written_by(write):
    write(pa.Table.from_pylist(RECORDS), stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (FILES["a.json"].replace(b'"eu"', b'"eu",', 1), "not valid JSON.*line [78]"),
        (lzma.compress(FILES["a.csv"]), "compressed with xz"),
        (written_by(pyarrow.feather.write_feather), "Arrow or ORC"),
        (written_by(pyarrow.orc.write_table), "Arrow or ORC"),
    ],
    ids=["json", "xz", "arrow", "orc"],
)
def test_what_cannot_be_read_is_named(body, cause):
    with pytest.raises(BaserateError, match=cause):
        parser().upload("decisions", body, "", "body")
