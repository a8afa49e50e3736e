"""Tables as data frames, Arrow tables and Parquet."""

import shutil
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphpad as gp

from helpers import assert_same, write_files

NODES = pd.DataFrame({"id": [30, 10, 20], "mass": np.float32([0.5, 1.5, 2.5])})
EDGES = pd.DataFrame({"source": [10, 30], "target": [20, 10]})
EXPECTED = gp.Graph.from_edges([1, 0], [2, 1], 3, nodes={"mass": np.float32([0.5, 1.5, 2.5])})


@pytest.fixture(params=["frame", "arrow", "parquet"])
def read(request, tmp_path):
    def convert(frame, name):
        if request.param == "parquet":
            frame.to_parquet(tmp_path / f"{name}.parquet", row_group_size=2)
            return tmp_path / f"{name}.parquet"
        return frame if request.param == "frame" else pa.Table.from_pandas(frame)

    def read(nodes, edges=EDGES, **options):
        return gp.io.read_tables(convert(nodes, "n"), convert(edges, "e"), **options)

    return read


SAME = {
    "plain": NODES,
    "a shuffled index": NODES.set_axis([2, 0, 7]),
    "ids as the index": NODES.set_index("id"),
    "ids as floats": NODES.astype({"id": float}),
    "ids as strings": NODES.astype({"id": str}),
    "ids as categories": NODES.astype({"id": "category"}),
    "nullable": NODES.astype({"id": "UInt8", "mass": "Float32"}),
    "backed by Arrow": NODES.astype({"id": "int64[pyarrow]", "mass": "float[pyarrow]"}),
    "read back with its index": NODES.assign(**{"Unnamed: 0": 1})[["Unnamed: 0", "id", "mass"]],
}


@pytest.mark.parametrize("nodes", SAME.values(), ids=SAME)
def test_the_same_nodes_held_another_way(read, nodes):
    assert_same(read(nodes)[0], EXPECTED)


def test_ids_in_a_range_index(read):
    nodes = NODES[["mass"]].set_axis(pd.RangeIndex(1, 4))
    edges = pd.DataFrame({"source": [2, 1], "target": [3, 2]})
    assert_same(read(nodes.rename_axis("id"), edges)[0], EXPECTED)
    assert_same(read(nodes, edges, node_id="")[0], EXPECTED)
    assert_same(read(NODES.set_index("id").rename_axis(None), node_id="")[0], EXPECTED)
    with pytest.raises(ValueError, match='no column "id".*node_id=""'):
        read(nodes, edges)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.array([1, 2, 3], "Int16"), np.int16([1, 2, 3])),
        (pd.array([1, None, 3], "Int64"), np.float32([1, np.nan, 3])),
        (pd.array([1700000001, None, 3], "Int64"), np.float64([1700000001, np.nan, 3])),
        (pd.array([True, None, False], "boolean"), np.float32([1, np.nan, 0])),
        (pd.Series([True, None, False], dtype=object), np.float32([1, np.nan, 0])),
        ([Decimal("19.99"), None, Decimal("1.20")], np.float64([19.99, np.nan, 1.2])),
        (pd.Categorical([5, 7, 5]), np.int64([5, 7, 5])),
        (list(np.eye(3, 2, dtype=np.float32)), np.eye(3, 2, dtype=np.float32)),
    ],
)
def test_the_dtypes_of_columns(read, column, expected):
    assert_same(read(NODES.assign(x=column))[0].nodes["x"], expected)


def test_groups_classes_and_other_names(read):
    kinds = pd.Categorical(["b", None, "a"], ["unused", "b", "a"])
    nodes = NODES.assign(kind=kinds, y=np.float32(7), when=pd.Timestamp(0))
    data = read(nodes, groups={"both": ["y", "mass"]}, classes="kind", ignore="wh*")
    both = np.float32([[7, 0.5], [7, 1.5], [7, 2.5]])
    assert_same(data[0].nodes, {"both": both, "kind": np.int32([1, -1, 0])})
    assert data.attrs["classes"] == {"nodes": {"kind": ["a", "b"]}}
    edges = EDGES.set_axis(["0", "1"], axis=1)
    assert_same(read(NODES, edges, edge_columns=["source", "target"])[0], EXPECTED)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": [30, None, 20]}, 'row 2: "id" is empty or null'),
        ({"id": pd.array([30, 10, None], "Int64")}, 'row 3: "id" is empty or null'),
        ({"id": ["30", None, "20"]}, 'row 2: "id" is empty or null'),
        ({"graph_id": [1, 1, np.nan]}, 'row 3: "graph_id" is empty or null'),
        ({"id": [30, 10, 2.0**60]}, "row 3.*may have been rounded"),
        ({"id": np.float32([30, 10, 2**24 + 1])}, "row 3.*may have been rounded"),
        ({"id": [[1], [2], [3]]}, "an id or a class is one value"),
        ({"x": ["1", "<0.1", "2"]}, "such as '<0.1' .*row 2.*in graph_id.*in classes"),
        ({"id": [1, 1, 2]}, "node 1 is also at .*several graphs.*graph_id"),
        ({"x": pd.Timedelta(1)}, '"x" holds .*(timedelta|duration).*not numbers'),
        ({"x": pd.array([2**53 + 1, None, 1], "Int64")}, "row 2.*no float holds"),
    ],
)
def test_faults_name_the_row(read, changes, message):
    with pytest.raises(ValueError, match=message):
        read(NODES.assign(**changes))


def test_the_dataset_does_not_change_with_the_frame():
    mass = np.float32([0.5, 1.5, 2.5])
    data = gp.io.read_tables(pd.DataFrame({"id": NODES["id"], "mass": mass}, copy=False), EDGES)
    mass[:] = 0
    assert_same(data[0], EXPECTED)
    with pytest.raises(TypeError, match="edges must be a path, a DataFrame or an Arrow table"):
        gp.io.read_tables(NODES, [(10, 20)])


def test_a_folder_of_parts_with_partitions(tmp_path):
    nodes = pa.table({"graph_id": [2, 10, 2], "id": ["a", "b", "c"], "x": [1, 2, 3]})
    pq.write_to_dataset(nodes, tmp_path / "g/nodes.parquet", partition_cols=["graph_id"])
    (tmp_path / "g/nodes.parquet/_SUCCESS").touch()
    edges = pd.DataFrame({"source": ["c"], "target": ["a"]})
    archive = shutil.make_archive(tmp_path / "g", "zip", tmp_path / "g")
    for folder in (tmp_path / "g", archive):
        data, _, graphs = gp.io.read_tables(f"{folder}/nodes.parquet", edges, return_ids=True)
        assert (graphs.tolist(), data.graph.nodes["x"].tolist()) == ([2, 10], [1, 3, 2])
    with pytest.raises(ValueError, match="graph_id=2.*row 2: node 2 .*is also at"):
        gp.io.read_tables(tmp_path / "g/nodes.parquet", edges, node_id="graph_id", ignore="id")


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_strings_in_each_of_parquets_encodings(tmp_path, encoding):
    table, path = pa.Table.from_pandas(NODES.astype({"id": str})), tmp_path / "n.parquet"
    pq.write_table(table, path, use_dictionary=False, column_encoding={"id": encoding})
    assert_same(gp.io.read_tables(path, EDGES)[0], EXPECTED)


@pytest.mark.parametrize("spread", [1, 10**9])
def test_many_ids_are_found_where_pandas_finds_them(spread):
    rng = np.random.default_rng(0)
    ids = (rng.permutation(5000) - 2000) * spread
    ends = rng.choice(ids, (300_000, 2))
    edges = pd.DataFrame(ends, columns=["source", "target"])
    graph = gp.io.read_tables(pd.DataFrame({"id": ids}), edges)[0]
    assert graph.receivers.tolist() == pd.Index(ids).get_indexer(ends[:, 1]).tolist()
    for stray in (ids.min() - 1, ids.max() + 1, -(2**63)):
        edges.iloc[-1, 0] = stray
        with pytest.raises(ValueError, match=f"row 300000: node {stray} is not in the node table"):
            gp.io.read_tables(pd.DataFrame({"id": ids}), edges)


def test_lists_of_differing_lengths_are_ragged(read):
    nodes = NODES.assign(x=[[1, 2], None, [3]], graph_id=["b", "a", "b"])
    found = read(nodes, EDGES[:0]).graph.nodes["x"]
    assert (found.to_list(), found.values.dtype) == ([[1, 2], [3], []], np.int64)
    with pytest.raises(ValueError, match='"x" has lists of differing lengths; keep it out'):
        read(nodes, EDGES[:0], groups={"both": ["mass", "x"]})


def test_partitions_lose_the_ids_in_a_range_index(tmp_path):
    nodes = pd.DataFrame({"kind": [1, 0, 1], "x": [10, 11, 12]}).rename_axis("id")
    nodes.to_parquet(tmp_path / "parted", partition_cols=["kind"])
    with pytest.raises(ValueError, match="RangeIndex of 3.*reset_index"):
        gp.io.read_tables(tmp_path / "parted")
    (tmp_path / "cut").mkdir()
    nodes[2:].to_parquet(tmp_path / "cut/part-0.parquet")
    nodes[:2].to_parquet(tmp_path / "cut/part-1.parquet")
    data, ids, _ = gp.io.read_tables(tmp_path / "cut", return_ids=True)
    assert (ids.tolist(), data[0].nodes["x"].tolist()) == ([2, 0, 1], [12, 10, 11])


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/1.commit"])
def test_a_folder_with_a_log_of_changes_is_refused(tmp_path, log):
    write_files(tmp_path, {log: '{"remove": {"path": "part-0.parquet"}}'})
    EDGES.to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(ValueError, match="rows that were removed.*deltalake"):
        gp.io.read_tables(edges=tmp_path)


@pytest.mark.parametrize(
    "text", [pa.string_view(), pa.string(), pa.dictionary(pa.uint32(), pa.string_view())]
)
def test_an_empty_table_with_text_ids_as_polars_exports_it(text):
    schema = pa.schema({"source": text, "target": text})
    edges = pa.RecordBatchReader.from_batches(schema, [])
    assert_same(
        gp.io.read_tables(pd.DataFrame({"id": ["a"]}), edges)[0], gp.Graph.from_edges([], [], 1)
    )


def test_uuids_as_ids():
    ids = [uuid.UUID(int=5), uuid.UUID(int=3)]
    nodes = pa.table({"id": pa.array([x.bytes for x in ids], pa.uuid())})
    edges = pd.DataFrame({"source": [str(ids[1])], "target": [str(ids[0])]})
    assert gp.io.read_tables(nodes, edges)[0].senders.tolist() == [1]


def test_columns_that_hold_nothing_and_classes_that_are_fractions(read):
    nodes = NODES.assign(no_type=None, no_text=["", "NA", ""], size=[0.5, 2.5, 0.5])
    data = read(nodes, classes="size")
    for name in ("no_type", "no_text"):
        assert_same(data[0].nodes[name], np.full(3, np.nan, np.float32))
    assert data[0].nodes["size"].tolist() == [0, 1, 0]
    assert data.attrs["classes"]["nodes"]["size"] == ["0.5", "2.5"]


def test_categories_as_polars_exports_them():
    names = pa.array(["b", "a"], pa.string_view())
    ids = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), names)
    assert gp.io.read_tables(pa.table({"id": ids}), return_ids=True)[1].tolist() == ["a", "b"]


def test_parts_in_folders_that_are_named_by_text(tmp_path):
    for folder, ids in (("a%20b", [1, 2]), ("c", [3])):
        (tmp_path / f"graph_id={folder}").mkdir()
        pq.write_table(pa.table({"id": ids}), tmp_path / f"graph_id={folder}/part.parquet")
    data, _, graph_ids = gp.io.read_tables(tmp_path, return_ids=True)
    assert (data.sizes["nodes"].tolist(), graph_ids.tolist()) == ([2, 1], ["a b", "c"])
    with pytest.raises(ValueError, match="=c/part.parquet, row 1: graph 'c' is not in"):
        gp.io.read_tables(tmp_path, graphs=pd.DataFrame({"graph_id": ["a b"]}))
