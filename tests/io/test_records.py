import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphpad as gp
from graphpad.io import RecordSchema

from helpers import RESAVED, assert_same, json_lines, write_files

SCHEMA = RecordSchema(["int32", np.float32], [(2, 2), (-1,)], ["int64"], [()])
BIG = 2**62 + 1
NODES = [
    {"id": -3, "type": 2, "feature_2": [0.5, 1]},
    {"id": 5, "type": 1, "feature_1": [[0, 0], [0, 0]], "feature_2": [2]},
    {"id": BIG, "type": 1, "weight": 2},
]
EDGES = [
    {"id": 1, "type": 0, "src_id": BIG, "dst_id": -3, "feature_1": BIG},
    {"id": 2, "type": 0, "src_id": 5, "dst_id": BIG},
]
ROWS = [*map(SCHEMA.encode_node, NODES), *map(SCHEMA.encode_edge, EDGES)]


def test_a_row_has_every_column():
    assert ROWS[3] == {
        **{"first_id": 1, "second_id": BIG, "third_id": -3, "type": 0, "weight": 1.0},
        **{"attribute": "e", "node_feature_index": [-1], "edge_feature_index": [1]},
        **{"node_feature_1": [0], "node_feature_2": [0.0], "edge_feature_1": [BIG]},
    }
    assert (ROWS[1]["node_feature_1"], ROWS[1]["node_feature_index"], ROWS[1]["second_id"]) == (
        [0] * 4,
        [1, 2],
        0,
    )
    assert ROWS[0].keys() == SCHEMA.columns.keys()


def test_rows_can_hold_arrays_of_the_declared_dtypes():
    graph = SCHEMA.decode(ROWS)
    rows = SCHEMA.encode(graph, arrays=True)
    for row, plain in zip(rows, ROWS, strict=True):
        for name, column in SCHEMA.columns.items():
            if "shape" in column:
                assert isinstance(row[name], np.ndarray)
                assert (row[name].dtype, row[name].tolist()) == (column["type"], plain[name])
            else:
                assert (type(row[name]), row[name]) == (type(plain[name]), plain[name])
    assert_same(SCHEMA.encode_node(NODES[0], arrays=True), rows[0])
    assert_same(SCHEMA.encode_edge(EDGES[0], arrays=True), rows[3])
    assert_same(SCHEMA.decode(rows), graph)


def test_rows_in_any_order_decode_and_encode_back():
    graph = SCHEMA.decode(iter(ROWS[::-1]))
    gp.validate(graph)
    assert list(graph.sets) == ["edge_1_0_1", "edge_1_0_2", "node_1", "node_2"]
    features, edges = graph.sets["node_1"].features, graph.sets["edge_1_0_2"]
    assert (features["id"].tolist(), features["weight"].tolist()) == ([5, BIG], [1, 2])
    assert_same(features["feature_1"], np.zeros((2, 2, 2), np.int32))
    assert features["has_feature_1"].tolist() == [True, False]
    assert features["feature_2"].to_list() == [[2], []]
    assert (
        edges.senders.values.tolist(),
        edges.receivers.into,
        edges.features["feature_1"].tolist(),
    ) == ([1], "node_2", [BIG])
    assert SCHEMA.encode(graph) == ROWS
    assert SCHEMA.encode(gp.pad(graph, gp.find_budget(gp.Dataset(graph), 1))) == ROWS
    assert SCHEMA.encode(SCHEMA.decode(ROWS[:3])) == ROWS[:3]


@pytest.mark.parametrize(
    ("name", "nodes", "edges"), [("typed", 20, 40), ("typed-no-weight", 20, 40), ("sns", 33, 120)]
)
def test_mindspore_samples(data_dir, tmp_path, name, nodes, edges):
    path = data_dir / f"records/{name}.jsonl"
    rows, columns = json_lines(path), json.loads(path.with_suffix(".schema.json").read_text())
    schema, graph = RecordSchema.from_columns(columns), gp.io.read_records(path)
    assert schema.columns == columns
    counts = [
        sum(s.num_rows for n, s in graph.sets.items() if n.startswith(kind))
        for kind in ("node", "edge")
    ]
    assert counts == [nodes, edges]
    assert schema.encode(graph) == rows
    assert_same(schema.decode(random.Random(0).sample(rows, len(rows))), graph)


@pytest.mark.parametrize(
    "way", ["clean", "crlf", "bom", "utf-16", "blank lines", "no last newline", "upper case"]
)
def test_json_lines_as_people_save_them(tmp_path, way):
    text = "".join(json.dumps(row) + "\n" for row in ROWS)
    write_files(tmp_path, {"g.jsonl.gz": RESAVED[way](text)})
    assert_same(gp.io.read_records(tmp_path / "g.jsonl.gz", SCHEMA), SCHEMA.decode(ROWS))


def test_parquet_with_and_without_a_schema(tmp_path):
    def arrow_type(column):
        scalar = pa.type_for_alias(column["type"])
        return pa.list_(scalar) if "shape" in column else scalar

    types = pa.schema({name: arrow_type(column) for name, column in SCHEMA.columns.items()})
    pq.write_table(pa.Table.from_pylist(ROWS, types), tmp_path / "g.parquet", row_group_size=2)
    assert_same(gp.io.read_records(tmp_path / "g.parquet", SCHEMA), SCHEMA.decode(ROWS))
    assert_same(
        gp.io.read_records(tmp_path / "g.parquet"),
        RecordSchema.from_columns(SCHEMA.columns).decode(ROWS),
    )


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (None, "a node is a dict"),
        ({"id": 1}, 'node 1 has no "type"'),
        ({"id": None, "type": 1}, 'None for "id"'),
        ({"id": 2**63, "type": 1}, "int64 cannot hold"),
        ({"id": 1, "type": 2**31}, '"type" holds 2147483648'),
        ({"id": 1, "type": 1, "feature_1": [1, 2, 3]}, '"feature_1" has 3 values'),
        ({"id": 1, "type": 1, "feature_1": [1, 2, 3, 4.5]}, "4.5, which int32 cannot hold"),
        ({"id": 1, "type": 1, "feature_2": ["a"]}, "not a number"),
        ({"id": 1, "type": 1, "feature_3": [1]}, 'has "feature_3"'),
    ],
)
def test_bad_nodes(node, message):
    with pytest.raises(ValueError, match=message):
        SCHEMA.encode_node(node)


def test_bad_declarations():
    for arguments, message in (
        ((["int32"], []), "1 node_dtypes and 0"),
        (([], [], ["string"], [()]), "number type"),
        ((["int8"], [(-1, -1)]), "one -1"),
    ):
        with pytest.raises(ValueError, match=message):
            RecordSchema(*arguments)


@pytest.mark.parametrize(
    ("row", "changes", "message"),
    [
        (2, {"first_id": 5}, "line 4: node id 5 is also at .*line 3"),
        (3, {"third_id": 77}, "line 5: edge 1 dangles: there is no node 77"),
        (1, {"attribute": "x"}, 'line 3: "attribute" is "x"'),
        (1, {"type": None}, 'line 3: "type" is missing'),
        (1, {"first_id": 5.5}, 'line 3: "first_id" holds 5.5'),
        (1, {"node_feature_1": [1]}, 'line 3: "node_feature_1" has 1 values'),
        (1, {"node_feature_index": [3]}, "line 3: .* lists 3, but 2 are declared"),
        (2, {"node_feature_2": [9]}, "line 4: .* has a value, but"),
        (2, {"colour": 1}, 'does not declare the column "colour"'),
    ],
)
def test_bad_rows_name_the_line(tmp_path, row, changes, message):
    rows = [{**r, **changes} if i == row else r for i, r in enumerate(ROWS)]
    write_files(tmp_path, {"g.jsonl": "\n" + "\n".join(map(json.dumps, rows))})
    with pytest.raises(ValueError, match=message):
        gp.io.read_records(tmp_path / "g.jsonl", SCHEMA)


def test_bad_files(tmp_path):
    write_files(
        tmp_path,
        {
            "g.jsonl": json.dumps(ROWS[0]),
            "cut.jsonl": json.dumps(ROWS[0]) + '\n{"a',
            "g.parquet": "PAR1",
        },
    )
    for name, message in (
        ("g.jsonl", "g.schema.json is missing"),
        ("cut.jsonl", "line 2"),
        ("g.parquet", "truncated"),
    ):
        with pytest.raises((FileNotFoundError, ValueError), match=message):
            gp.io.read_records(tmp_path / name)


def test_a_length_that_varies_after_the_first_dimension_stays_flat():
    schema = RecordSchema(["int32"], [(2, -1)])
    values = [[1, 2], [3, 4, 5, 6]]
    rows = [schema.encode_node({"id": i, "type": 0, "feature_1": x}) for i, x in enumerate(values)]
    assert schema.decode(rows).sets["node_0"].features["feature_1"].to_list() == values
