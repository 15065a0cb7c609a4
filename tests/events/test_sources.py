"""Partitioned folders, Delta tables and object stores."""

import gzip
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import httpx
import pandas as pd
import pyarrow as pa
import pyarrow.fs
import pytest
from deltalake import DeltaTable, write_deltalake

from baserate.errors import BaserateError
from baserate.events.batches import merge
from baserate.events.files import read_files
from baserate.events.sources import total_bytes
from tests.support.kafka import free_port
from tests.support.parsing import column, content, decision, lines, parse, parser, reasons
from tests.support.receiver import wait_until

ROWS = [
    decision(id=id, region=region) for id, region in zip("abc", ("eu", "eu", "us"), strict=True)
]
WRITERS = {
    "a.parquet": lambda rows: pd.DataFrame(rows).to_parquet(),
    "a.csv": lambda rows: pd.DataFrame(rows).to_csv(index=False).encode(),
    "a.jsonl.gz": lambda rows: gzip.compress(lines(rows)),
}


def read(*paths, using=None):
    return merge(read_files(using or parser(), "decisions", list(map(str, paths))))


def with_a_rescored_row(table, **options):
    """Returns the rows that it then has."""
    write_deltalake(table, pa.Table.from_pylist(ROWS), partition_by=["region"], **options)
    DeltaTable(table).update({"score": "0.75"}, predicate="id = 'a'")
    DeltaTable(table).delete("id = 'b'")
    return [("eu", 0.75), ("us", 0.25)]


def scores_by_region(batch):
    return sorted(zip(column(batch, "segment:region"), column(batch, "score"), strict=True))


@pytest.mark.parametrize("name", WRITERS)
def test_folder_names_are_columns_unless_the_file_has_its_own(name, tmp_path):
    row = {"id": "a", "score": 0.25, "action": "allow"}
    folders = {"a%2F%22%5Cb": row, "__HIVE_DEFAULT_PARTITION__": row, "x": row | {"region": "own"}}
    for region, record in folders.items():
        (folder := tmp_path / "day=2026-03-02" / f"region={region}").mkdir(parents=True)
        (folder / name).write_bytes(WRITERS[name]([record]))
    using = parser({"decisions": {"fields": {"ts": "day"}}})
    expected = [decision(ts="2026-03-02", region=one) for one in (None, 'a/"\\b', "own")]
    for path in (tmp_path, tmp_path / "*/*/a.*"):
        assert content(read(path, using=using)) == content(parse(expected))


def test_a_bad_line_in_a_partition_is_still_refused_alone(tmp_path):
    (tmp_path / "region=eu").mkdir()
    (tmp_path / "region=eu/a.jsonl").write_bytes(lines([b"[1]", decision(), b'{"id": "\xff']))
    batch = read(tmp_path)
    assert reasons(batch) == [(1, "invalid_json"), (3, "invalid_json")]
    assert column(batch, "segment:region") == ["eu"]


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_a_delta_table_gives_only_its_current_rows(tmp_path, vectors):
    configuration = {"delta.enableDeletionVectors": vectors}
    current = with_a_rescored_row(tmp_path / "table", configuration=configuration)
    for path in (tmp_path / "table", tmp_path, tmp_path / "t*"):
        assert scores_by_region(read(path)) == current
    for part in ("table/*/*.parquet", "table/region=eu", "table/region=us", "table/*"):
        with pytest.raises(BaserateError, match="Delta table"):
            read(tmp_path / part)


def test_without_the_extra_a_delta_table_is_refused(tmp_path, monkeypatch):
    with_a_rescored_row(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(BaserateError, match=r"extra.*\[delta\]"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("marker", "kind"),
    [(".hoodie/hoodie.properties", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_other_tables_with_a_log_are_not_read_as_plain_files(tmp_path, marker, kind):
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    (tmp_path / "a.parquet").write_bytes(WRITERS["a.parquet"](ROWS))
    with pytest.raises(BaserateError, match=kind):
        read(tmp_path)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """MinIO on loopback with a bucket `logs`, and an environment that points nowhere else."""
    if not shutil.which("minio"):
        pytest.skip("these tests need MinIO")
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port()}"
    user, password, endpoint = "made-up-user", "made-up-password", f"http://{address}"
    settings = {
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MINIO_ROOT_USER": user,
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "HOME": str(folder),
    }

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{endpoint}/minio/health/cluster", trust_env=False).is_success

    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        command = ["minio", "server", "--quiet", "--address", address, folder / "data"]
        with subprocess.Popen(command) as server:
            try:
                wait_until(is_ready)
                store = pyarrow.fs.S3FileSystem(
                    endpoint_override=endpoint, allow_bucket_creation=True
                )
                store.create_dir("logs")
                yield store
            finally:
                server.kill()


def test_an_object_store_reads_as_a_disk_does(s3):
    files = {"events/_SUCCESS": b"done"}
    for row, (name, write) in zip(ROWS, WRITERS.items(), strict=True):
        files[f"events/id={row['id']}/region={row['region']}/{name}"] = write(
            [decision(id=row["id"])]
        )
    for name, data in files.items():
        with s3.open_output_stream(f"logs/{name}", compression=None) as file:
            file.write(data)
    for path in ("events", "events/", "events/*/*/a.*", "ev*/id=?", "**/a.*"):
        assert content(read(f"s3://logs/{path}")) == content(parse(ROWS))
    assert column(read("s3://logs/events/id=c/region=us/a.jsonl.gz"), "segment:region") == ["us"]
    assert total_bytes(["s3://logs/events"]) == sum(map(len, files.values())) - len(b"done")
    for path in ("logs/events/*.csv", "logs/none", "none/events"):
        with pytest.raises(BaserateError, match="matches no file"):
            read(f"s3://{path}")


def test_a_delta_table_in_an_object_store(s3):
    current = with_a_rescored_row("s3://logs/table")
    assert scores_by_region(read("s3://logs/table")) == current


def test_a_wrong_password_is_a_plain_error_that_does_not_repeat_it(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-password")
    for path in ("s3://locked/a.csv", "s3://me:wrong-password@logs/a.csv"):
        with pytest.raises(BaserateError, match=r"cannot (read|hold)") as raised:
            read(path)
        assert "wrong-password" not in str(raised.value)
