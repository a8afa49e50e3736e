import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphpad as gp

from helpers import RESAVED, assert_same, write_files

NODES = "graph_id,id,mass\n7,30,0.5\n5,9007199254740993,1.5\n7,-2,2.5\n5,9007199254740992,3.5\n"
EDGES = "source,target,kind\n9007199254740992,9007199254740993,1\n30,-2,2\n"
EXPECTED = gp.Graph.from_edges(
    [0, 3],
    [1, 2],
    [2, 2],
    n_edge=[1, 1],
    nodes={"mass": np.float32([0.5, 2.5, 1.5, 3.5])},
    edges={"kind": np.int32([2, 1])},
)


def read(folder, nodes, edges, graphs=None, **options):
    write_files(folder, {"n.csv": nodes, "e.csv": edges, "g.csv": graphs})
    return gp.io.read_tables(
        folder / "n.csv", folder / "e.csv", graphs=graphs and folder / "g.csv", **options
    )


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_files_as_people_save_them(tmp_path, resave):
    data, node_ids, graph_ids = read(tmp_path, resave(NODES), resave(EDGES), return_ids=True)
    assert_same(data.graph, EXPECTED)
    assert (node_ids.tolist(), graph_ids.tolist()) == ([30, -2, 2**53 + 1, 2**53], [7, 5])


def test_string_ids_that_restart_in_each_graph(tmp_path):
    nodes = 'mol,name,note\nb,"x, y",hi\na,007,\na,7,\nb,7,\n'
    edges, graphs = (
        'mol,from,to\na,7,007\nb,7,"x, y"\n',
        "mol,y,ok\na,1,true\nempty,,FALSE\nb,3,True\n",
    )
    columns = {"graph_id": "Mol", "node_id": "name", "source": "from", "target": "to"}
    data, node_ids, graph_ids = read(
        tmp_path,
        nodes,
        edges,
        graphs,
        ignore=["note"],
        verbatim=["name"],
        return_ids=True,
        **columns,
    )
    features = {"y": np.float32([1, np.nan, 3]), "ok": [True, False, True]}
    assert_same(
        data.graph,
        gp.Graph.from_edges([1, 3], [0, 2], [2, 0, 2], n_edge=[1, 0, 1], globals=features),
    )
    assert (node_ids.tolist(), graph_ids.tolist()) == (
        ["007", "7", "x, y", "7"],
        ["a", "empty", "b"],
    )


def test_one_graph_with_pandas_row_numbers_and_no_edges(tmp_path):
    data = read(tmp_path, ",id\n0,a\n1,b\n", "source,target\n")
    assert_same(list(data), [gp.Graph.from_edges([], [], 2)])


def test_parquet_beside_csv(tmp_path):
    columns = {"ID": [4, 2**40], "pos": [[1.0, 2.0], [3.0, 4.0]], "z": pa.array([1, 6], pa.int8())}
    pq.write_table(pa.table(columns), tmp_path / "n.parquet")
    write_files(tmp_path, {"e.csv": f"source,target\n{2**40},4.0\n"})
    graph = gp.io.read_tables(tmp_path / "n.parquet", tmp_path / "e.csv")[0]
    assert_same(
        graph, gp.Graph.from_edges([1], [0], 2, nodes={"pos": columns["pos"], "z": np.int8([1, 6])})
    )
    pq.write_table(pa.table({**columns, "z": ["a", "b"]}), tmp_path / "n.parquet")
    with pytest.raises(ValueError, match="ignore"):
        gp.io.read_tables(tmp_path / "n.parquet", tmp_path / "e.csv")
    with pytest.raises(ValueError, match="past the limit"):
        gp.io.read_tables(tmp_path / "n.parquet", tmp_path / "e.csv", max_unpacked_bytes=40)


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES + "7,30,1\n", EDGES, "n.csv, line 6: node 30 is also at .*line 2"),
        (NODES, EDGES + "30,31,1\n", "e.csv, line 4: node 31 is not in"),
        (NODES, EDGES + "30,oops,1\n", "e.csv, line 4: node 'oops' is not in"),
        (
            NODES,
            EDGES + "30,9007199254740993,1\n",
            "line 4: the edge crosses from graph 7 to graph 5",
        ),
        (NODES, EDGES + "30,,1\n", 'line 4: "target" is empty'),
        (NODES, EDGES + "30,30\n", "line 4: there are 2 values"),
        (NODES, EDGES + "30,30,x\n", "line 4, column \"kind\": 'x' is not a number.*ignore"),
        (NODES, 'source,target,w\n30,30,"1,234"\n', "decimals or thousands"),
        (NODES, "from,to\n", 'no column "source".*from'),
        (NODES, "source,target,Source\n", "two columns"),
        ("7,1,0.5\n" + NODES, EDGES, "line 1: '7,1,0.5' may be a title or a row"),
        ("7,1,0.5\n7,2,1\n", EDGES, 'no column "id".*no header, give .* node_columns'),
        (NODES + '7,"1,2\n7,2,1\n', EDGES, "line 6: a value starts with a quote that is never"),
        (NODES + '7,"a,2\n7,"b,1\n', EDGES, "line 6: .* in the middle of a value on line 7"),
        (NODES, "source;target;a;b\n30;30;1.200;0,5\n", "line 2.*'1.200' may mean 1200"),
        (NODES, 'source,target,w\n30,30,"1,234.5"\n', "'1,234.5' has a thousands separator"),
        (NODES, "source,target,w\n30,30,1_0\n", "'1_0' is not a number"),
        (NODES, "source,target,w\n30,30,true\n30,30,2\n", "line 2.*'true' is not a number"),
        (NODES, f"source,target,w\n30,30,{2**63}\n", "does not fit int64"),
        (NODES, f"source,target,w\n30,30,{2**53 + 1}\n30,30,\n", "line 3.*no float holds"),
        (NODES, "source,,target\n30,5,30\n", "column 2 has values and no name"),
        (NODES, "graph_id,source,target\n5,30,30\n", "node 30 of graph 5 is not in"),
        ("", EDGES, "n.csv is empty"),
    ],
)
def test_faults_name_the_file_and_line(tmp_path, nodes, edges, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, nodes, edges)
