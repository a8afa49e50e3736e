"""Small files that unpack to much, read in a process whose address space is limited."""

import gzip
import json
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphpad as gp

from helpers import run_python, write_files

MIB = 1 << 20

# The limit is what `ulimit -v` sets. It leaves `spare` MiB beyond what the imports have taken.
LIMITED = """
import resource, sys
import pyarrow.parquet, graphpad as gp

def limit(spare):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), resource.RLIM_INFINITY))

def attempt(read, *arguments, **options):
    try:
        print(int(read(*arguments, **options).sizes["edges"].sum()))
    except ValueError as error:
        print(error)
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def write_gzip(path, head, line, size):
    """About `size` MiB of one line. Gzip streams may be joined, so one MiB is packed once."""
    rows = MIB // len(line)
    path.write_bytes(gzip.compress(head) + gzip.compress(line * rows) * size)
    return rows * size


def limited(folder, script):
    return run_python("-c", LIMITED + script, cwd=folder).stdout.splitlines()


@linux_only
def test_what_is_over_the_limit_is_refused_without_being_held(tmp_path):
    write_gzip(tmp_path / "rows.csv.gz", b"source,target\n", b"0,0\n", 120)
    write_gzip(tmp_path / "line.csv.gz", b"source,target\n", b"0", 600)
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("X_A.txt", b"1, 1\n" * (20 * MIB))
    script = """
limit(32)
attempt(gp.io.read_tables, edges="rows.csv.gz", max_unpacked_bytes=100 << 20)
attempt(gp.io.read_records, "line.csv.gz", max_unpacked_bytes=100 << 20)
attempt(gp.io.read_tu, "x.zip", max_unpacked_bytes=90 << 20)
limit(400)
attempt(gp.io.read_tables, edges="line.csv.gz")
"""
    *refusals, long_line = limited(tmp_path, script)
    assert ["raise max_unpacked_bytes" in message for message in refusals] == [True] * 3
    assert "line 2: the line is longer than the limit" in long_line


@linux_only
def test_what_is_under_the_limit_costs_a_small_multiple_of_its_arrays(tmp_path):
    wide = write_gzip(tmp_path / "a.gz", b"source,target,note\n", b"0,0,%s\n" % (b"x" * 999), 96)
    dense = write_gzip(tmp_path / "b.gz", b"source,target\n", b"0,0\n", 16)  # 32 MiB of indices
    write_gzip(tmp_path / "c.gz", b"source,target\n0,0\n", b"\n", 96)
    script = """
import pandas
limit(64)
attempt(gp.io.read_tables, edges="a.gz", ignore="note")
attempt(gp.io.read_tables, edges="c.gz")
limit(160)
attempt(gp.io.read_tables, edges="b.gz")
"""
    assert limited(tmp_path, script) == [str(wide), "1", str(dense)]


def test_a_long_string_that_repeats_in_parquet_is_held_once_or_not_at_all(tmp_path):
    note = pa.DictionaryArray.from_arrays(pa.array([0] * 20_000, pa.int32()), ["x" * 50_000])
    table = pa.table({"source": [0] * 20_000, "target": [1] * 20_000, "note": note})
    pq.write_table(table, tmp_path / "e.parquet", store_schema=False, compression="zstd")
    script = """
gp.io.read_tables(edges="e.parquet", ignore="note", max_unpacked_bytes=160_000)
gp.io.read_tables(edges="e.parquet", classes="note")
print(pyarrow.default_memory_pool().max_memory())
"""
    script = "import pyarrow.parquet, graphpad as gp" + script
    assert int(run_python("-c", script, cwd=tmp_path).stdout) < 20 * MIB
    with pytest.raises(ValueError, match="past the limit of 160000"):
        gp.io.read_tables(edges=tmp_path / "e.parquet", classes="note", max_unpacked_bytes=160_000)


def test_records_are_read_in_blocks(tmp_path, monkeypatch):
    schema = gp.io.RecordSchema(["int64"], [(-1,)])
    nodes = [{"id": i, "type": 0, "feature_1": [2**60 + i] * i} for i in range(1, 5)]
    rows = list(map(schema.encode_node, nodes))
    del rows[1]["weight"]
    rows[2]["node_feature_1"] = [1.0, 2.0, 3.0]
    monkeypatch.setattr("graphpad.io._shared.files.BLOCK", 7)
    write_files(tmp_path, {"g.jsonl": "\n".join(map(json.dumps, rows))})
    found = gp.io.read_records(tmp_path / "g.jsonl", schema)
    assert schema.encode(found) == schema.encode(schema.decode(rows))
    del rows[3]["type"]
    write_files(tmp_path, {"g.jsonl": "\n".join(map(json.dumps, rows))})
    with pytest.raises(ValueError, match='line 4: "type" is missing'):
        gp.io.read_records(tmp_path / "g.jsonl", schema)
