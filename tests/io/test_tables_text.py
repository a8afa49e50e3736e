"""Tables in text, as people and programs write them."""

import bz2
import csv
import io
import lzma
import os
import shutil
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import graphpad as gp

from helpers import assert_same, write_files

NODES = "id,mass\n30,0.5\n10,1.5\n20,2.5\n"
EDGES = "source,target\n10,20\n30,10\n"
EXPECTED = gp.Graph.from_edges([1, 0], [2, 1], 3, nodes={"mass": np.float32([0.5, 1.5, 2.5])})


@pytest.fixture
def read(read_text):
    return lambda nodes, edges=EDGES, *graphs, **options: read_text(
        nodes, edges, *graphs, **options
    )


SAVED = {
    "a title": 'My "nodes"\n\n' + NODES,
    "export details": "Exported,2020-01-05\nBy,a script\n,\n" + NODES,
    "a title with an open quote": '"Nodes\n' + NODES,
    "a row of group names": "Key,Physics\n" + NODES,
    "comments": '# the id, mass, and a 5" pipe\nid,mass\n30,0.5\n# 1,2\n#todo\n10,1.5\n20,2.5\n#\n',
    "np.savetxt": "# id mass\n3.000000000000000000e+01 0.5\n1.0e+01 1.5\n2e+01 2.5\n",
    "pandas' index": ",id,mass\n2,30,0.5\n0,10,1.5\n7,20,2.5\n",
    "pandas' index, twice": ",Unnamed: 0,id,mass\n0,5,30,0.5\n1,5,10,1.5\n2,1,20,2.5\n",
    "R's write.csv": '"","id","mass"\n"3",30,0.5\n"1",10,1.5\n"2",20,2.5\n',
    "R's write.table": '"id" "mass"\n"3" 30 0.5\n"1" 10 1.5\n"2" 20 2.5\n',
    "commas after the rows alone": '"id","mass"\n"30","0.5",\n"10","1.5",\n"20","2.5",\n',
    "parts joined": "\ufeffid,mass\n30,0.5\n\ufeffid,mass\n10,1.5\nid,mass\n20,2.5\n",
    "Markdown": "| id | mass |\n|:---|--:|\n| 30 | 0.5 |\n| 10 | 1.5 |\n| 20 | 2.5 |\n",
    "empty rows": 'id,mass\n30,0.5\n,\n10,1.5\n"",""\n20,2.5\n,\n',
    "a line break in the header": '"id","mass\n"\n30,0.5\n10,1.5\n20,2.5\n',
    "xz": lzma.compress(NODES.encode()),
    "bz2": bz2.compress(NODES.encode()),
    "a late decimal comma": "id;mass\n30;0.5\n10;1.5\n20;2,5\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_another_way(read, text):
    assert_same(read(text)[0], EXPECTED)


def test_files_with_no_header(read):
    nodes, edges = "% a note\n30 0.5\n10 1.5\n20 2.5\n", "# From\tTo\n20\t10\n10\t30\n"
    names = {"node_columns": ["id", "mass"], "edge_columns": ["target", "source"]}
    assert_same(read(nodes, edges, **names)[0], EXPECTED)
    assert_same(read(NODES, edges, **names)[0], EXPECTED)
    assert_same(read(nodes, edges.replace("# ", "#"), **names)[0], EXPECTED)
    with pytest.raises(ValueError, match="line 1: there are 3 columns, and edge_columns names 2"):
        read(nodes, "20,10,1\n", **names)
    with pytest.raises(ValueError, match="Matrix Market.*mmread"):
        read(nodes, "%%MatrixMarket matrix coordinate\n3 3\n", **names)


def test_ids_that_start_like_comments_are_rows(read):
    data, ids, _ = read("id\n#a\nb\n#\n", "source\ttarget\n#a\t#\n#\tb\n", return_ids=True)
    assert (ids.tolist(), data[0].senders.tolist()) == (["#a", "b", "#"], [0, 2])


def test_integers_keep_their_spelling_if_a_later_id_is_text(read):
    names = ["1", "+2", "03", "-0", "5.0", "a", "b", "c"]
    edges = "source,target\n1,1\n+2,03\n-0,5.0\n"
    data, ids, _ = read("\n".join(["id", *names]), edges, return_ids=True)
    assert (ids.tolist(), data[0].receivers.tolist()) == (names, [0, 2, 4])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1700000001", "", "1700000003"], np.float64([1700000001, np.nan, 1700000003])),
        (["1700000001.0", "NA", "3.0"], np.float64([1700000001, np.nan, 3])),
        (["1", "2", "<NA>"], np.float32([1, 2, np.nan])),
        (["2e11", "7e10", "1"], np.float32([2e11, 7e10, 1])),
        (["1", "2", str(2**40)], np.int64([1, 2, 2**40])),
        (["1", "2", "\N{MINUS SIGN}2.5"], np.float32([1, 2, -2.5])),
        (["True", "", "false"], np.float32([1, np.nan, 0])),
        (["", "", ""], np.float32([np.nan] * 3)),
        (["1", "\\N", "NULL"], np.float32([1, np.nan, np.nan])),
        (["1700000001.5", "1700000050.25", ""], np.float64([1700000001.5, 1700000050.25, np.nan])),
        (
            ["-1234567.891", "-1234567.902", "-76.4"],
            np.float64([-1234567.891, -1234567.902, -76.4]),
        ),
        (["1e-60", "0.5", "1"], np.float64([1e-60, 0.5, 1])),
        (["1e60", "0.5", "1"], np.float64([1e60, 0.5, 1])),
        (["5.0000001", "5.0000002", "5.0000003"], np.float64([5.0000001, 5.0000002, 5.0000003])),
        (["0.30000000000000004", "0.3", "0.3"], np.float32([0.3] * 3)),
        (["3.141592653589793", "-1234.56789", "inf"], np.float32([np.pi, -1234.56789, np.inf])),
        (["0.000000000000000000123", "0", "1.5"], np.float32([1.23e-19, 0, 1.5])),
        (["1,200", "3", "0,5"], np.float32([1.2, 3, 0.5])),
    ],
)
def test_the_dtypes_of_columns(read, cells, expected):
    nodes = "id;x\n" + "".join(f"{i};{x}\n" for i, x in zip((30, 10, 20), cells, strict=True))
    assert_same(read(nodes)[0].nodes["x"], expected)


def test_a_point_before_the_first_decimal_comma_is_looked_at_again(read):
    nodes = "id;a;b\n1;1.500;1\n2;3;1\n3;1.200;1\n4;7;0,5\n"
    with pytest.raises(ValueError, match="line 2, column \"a\": '1.500' may mean 1500"):
        read(nodes, "source,target\n")
    nodes = nodes.replace("2;3;", "2;0.5;")
    assert_same(read(nodes, "source,target\n")[0].nodes["a"], np.float32([1.5, 0.5, 1.2, 7]))


@pytest.mark.parametrize(("delimiter", "half"), [("\t", "0,5"), (",", '"0,5"')])
def test_a_point_beside_decimal_commas_is_in_doubt_without_semicolons_too(read, delimiter, half):
    """The point comes so late that its column is parsed straight into floats by then."""
    rows = [["id", "a", "b"], *([str(i), "1e3", half] for i in range(99)), ["99", "1.200", "1"]]
    nodes = "".join(delimiter.join(row) + "\n" for row in rows)
    with pytest.raises(ValueError, match="line 101, column \"a\": '1.200' may mean 1200"):
        read(nodes, "source,target\n")


def test_zero_and_minus_zero_are_two_ids_among_names(read):
    """The sources all look like integers, and `-0` is the only odd spelling among them."""
    data, ids, _ = read("id\n0\n-0\nx\n", "source,target\n0,-0\n-0,x\n", return_ids=True)
    assert ids.tolist() == ["0", "-0", "x"]
    assert (data[0].senders.tolist(), data[0].receivers.tolist()) == ([0, 1], [1, 2])


@pytest.mark.parametrize("collide", [False, True])
def test_text_ids_are_told_apart_by_all_of_their_text(read, monkeypatch, collide):
    if collide:
        monkeypatch.setattr("graphpad.io._text.ids._hashes", lambda x: np.zeros(len(x), int))
    monkeypatch.setattr("graphpad.io._text.head._HEAD", 3)  # The long ids come after the sample.
    for names in (
        ["a", "é", "c", "d"],
        ["a", "b", *("x" * n + end for n in (7, 8, 70) for end in "éè")],
    ):
        edges = "source,target\n" + "".join(f"{name},a\n" for name in names)
        data, ids, _ = read("\n".join(["id", *names]), edges, return_ids=True)
        assert (ids.tolist(), data[0].senders.tolist()) == (names, list(range(len(names))))


def test_stray_quotes(read):
    rows = "".join(f"10\t20\tnote {i}\n" for i in range(999))
    edges = 'source\ttarget\tnote\n10\t20\t"oops\n' + rows
    with pytest.raises(ValueError, match="edges.csv, line 2: .*quote that is never closed"):
        read(NODES, edges, ignore="note")
    with pytest.raises(ValueError, match="line 2: .*closed on line 1002.*look like rows"):
        read(NODES, edges + '10\t20\t5"\n', ignore="note")
    assert read(NODES, edges.replace('"oops', '"a" 5"'), ignore="note")[0].n_edge == [1000]


def test_text_may_have_line_breaks_and_be_long(read):
    note = "Hello,\n\n# I like a, b, and c\n" + "x" * 200_000
    data = read(NODES, f'source,target,note\n10,20,"{note}"\n30,10,b\n', classes="note")
    assert data.attrs["classes"]["edges"]["note"] == [note, "b"]
    with pytest.raises(ValueError, match="edges.csv, line 6: node 11 is not in"):
        read(NODES, f'source,target,note\n10,20,"{note}"\n30,11,b\n', ignore="note")


def test_rows_that_stop_early(read):
    edges = "source,target,w,note\n10,20,,\n10,20\n30,10\n30,10,2,x\n"
    assert_same(read(NODES, edges, ignore="note")[0].edges["w"], np.float32([np.nan] * 3 + [2]))
    with pytest.raises(ValueError, match="line 6: there are 3 values.*may have been cut short"):
        read(NODES, edges + "30,10,2", ignore="note")
    with pytest.raises(ValueError, match="line 3: there are 2 values"):
        read(NODES, edges.replace(",,", ",1,"), ignore="note")
    with pytest.raises(ValueError, match="line 4: there are 1 values"):
        read("id,note\na,\nb,a line\nbreak\nc,x\n", None, ignore="note")
    with pytest.raises(ValueError, match="line 3: there are 3 values"):
        read(NODES, 'source,target,note,w\n10,20,"a,b",1\n10,20,"c,d"\n10,20,e,2\n', ignore="note")


def test_groups(read):
    names = [f"w{i}" for i in range(12)]
    values = np.arange(36, dtype=np.int32).reshape(3, 12)
    table = pd.DataFrame(values, columns=names).assign(y=0.5, x=1, id=[30, 10, 20])
    nodes = read(table.to_csv(), groups={"words": "w*", "position": ["x", "y"]})[0].nodes
    assert_same(nodes, {"words": values, "position": np.float32([[1, 0.5]] * 3)})
    bare = read(table.to_csv(header=False, index=False), node_columns=["w*", "y", "x", "id"])
    assert_same(bare[0].nodes["w"], values)
    for groups, message in (({"p": ["x", "z"]}, r"names \['z'\]"), ({"x": "w*"}, "a group and a")):
        with pytest.raises(ValueError, match=message):
            read(table.to_csv(), groups=groups)


def test_classes_and_info(read):
    nodes = "graph_id,id,kind,size\na,1,N,10\na,2,,NA\nb,3,C,10\nb,4,e\u0301,10\nb,5,\xe9,9\n"
    edges, graphs = "source,target,kind\n1,2,single\n", "graph_id,smiles,y\nb,C#N,yes\na,\\N,no\n"
    data = read(nodes, edges, graphs, classes=["Kind", "size", "y"], info=["smiles", "graph_id"])
    assert_same(data.graph.nodes["kind"], np.int32([0, 2, 2, 1, -1]))
    assert data.graph.nodes["size"].tolist() == [1, 1, 0, 1, -1]
    assert data.attrs["classes"] == {
        "nodes": {"kind": ["C", "N", "\xe9"], "size": [9, 10]},
        "edges": {"kind": ["single"]},
        "globals": {"y": ["no", "yes"]},
    }
    assert {name: x.tolist() for name, x in data.info.items()} == {
        "smiles": ["C#N", ""],
        "graph_id": ["b", "a"],
    }
    with pytest.raises(ValueError, match='info names "kind".*use classes'):
        read(nodes, edges, graphs, info=["kind"])


def test_na_is_no_class_among_numbers_or_booleans(read):
    data = read("id,a,b,c\n10,0.5,TRUE,EU\n20,NA,NA,NA\n30,2.5,FALSE,EU\n", classes="?")
    found = {name: x.tolist() for name, x in data[0].nodes.items()}
    assert found == {"a": [0, -1, 1], "b": [1, -1, 0], "c": [0, 1, 0]}


def test_given_classes_number_two_tables_alike(read):
    first = read("id,k,n\n10,b,7\n20,c,\n30,a,9\n", classes=["k", "n"])
    for classes in (first.attrs["classes"], {"k": ["a", "b", "c"], "nodes.n": [7, 9]}):
        second = read("id,k,n\n10,c,9.0\n20,,NA\n30,\\N,9\n", classes=classes)
        assert_same(second[0].nodes, {"k": np.int32([2, -1, -1]), "n": np.int32([1, -1, 1])})
        assert second.attrs == first.attrs
    with pytest.raises(ValueError, match="line 3: 'd' is not among the classes of \"k\""):
        read("id,k\n10,c\n20,d\n30,a\n", classes={"k": ["c", "a"]})
    with pytest.raises(ValueError, match="have a repeat"):
        read("id,k\n10,c\n20,c\n30,c\n", classes={"k": ["c", "c"]})


def test_a_table_of_nodes_alone(read):
    data = read("graph_id,id,x\n5,a,1\n6,a,2\n5,b,3\n", None)
    expected = gp.Graph.from_edges([], [], [2, 1], n_edge=[0, 0], nodes={"x": np.int32([1, 3, 2])})
    assert_same(data.graph, expected)
    for edges in (EDGES, "id,source,target\n0,1,2\n"):
        with pytest.raises(ValueError, match="edge list alone.*edges="):
            read(edges, None)


def test_an_edge_list_alone(read):
    data, ids, _ = read(None, "source,target,w\n30,4,1\n4,100.0,2\n", return_ids=True)
    assert_same(data[0], gp.Graph.from_edges([1, 0], [0, 2], 3, edges={"w": np.int32([1, 2])}))
    assert ids.tolist() == [4, 30, 100]
    edges = "graph_id,source,target\ny,b,a\nx,c,b\ny,a,d\n"
    data, ids, graphs = read(None, edges, return_ids=True)
    assert_same(data.graph, gp.Graph.from_edges([1, 0, 4], [0, 2, 3], [3, 2], n_edge=[2, 1]))
    assert (ids.tolist(), graphs.tolist()) == (list("abdbc"), ["y", "x"])
    assert read(None, edges, "graph_id\nx\nz\ny\n").sizes["nodes"].tolist() == [2, 0, 3]
    assert read(None, "source,target\n").sizes["nodes"].tolist() == [0]
    with pytest.raises(TypeError, match="edges="):
        gp.io.read_tables()


def test_files_in_zips_and_folders_of_parts(tmp_path):
    parts = {"part.2.csv": "id,mass\n30,0.5\n", "part.10.csv": "id,mass\n10,1.5\n20,2.5\n"}
    parts |= {"part.5.csv": "", "_SUCCESS": "", ".part.2.csv.crc": b"\0"}
    write_files(tmp_path / "g/nodes", parts)
    write_files(tmp_path / "g", {"edges.csv.gz": EDGES})
    path = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "g")
    one = shutil.make_archive(tmp_path / "one", "zip", tmp_path / "g", "edges.csv.gz")
    for nodes, edges in (
        (tmp_path / "g/nodes", one),
        (f"{path}/g/nodes", f"{path}/G/Edges.csv.gz"),
    ):
        assert_same(gp.io.read_tables(nodes, edges)[0], EXPECTED)
    with pytest.raises(FileNotFoundError, match="holds.*g/edges.csv.gz"):
        gp.io.read_tables(edges=f"{path}/edges.csv")
    with pytest.raises(ValueError, match="name one of them, as in .*all.zip.g.edges.csv.gz"):
        gp.io.read_tables(edges=path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[EDGES], daemon=True).start()
    assert gp.io.read_tables(edges=pipe)[0].senders.tolist() == [0, 2]


def test_cora_as_published(data_dir):
    cora = data_dir / "large/cora.zip/cora"
    data, ids, _ = gp.io.read_tables(
        cora / "cora.content",
        cora / "cora.cites",
        node_columns=["id", "words*", "subject"],
        edge_columns=["target", "source"],
        classes=["subject"],
        return_ids=True,
    )
    with zipfile.ZipFile(cora.parent) as archive:
        papers, cites = (
            pd.read_csv(io.BytesIO(archive.read(f"cora/cora.{name}")), sep="\t", header=None)
            for name in ("content", "cites")
        )
    graph, names = data[0], data.attrs["classes"]["nodes"]["subject"]
    assert (graph.nodes["words"].shape, len(names)) == ((2708, 1433), 7)
    assert_same(graph.nodes["words"], papers.iloc[:, 1:-1].to_numpy(np.int32))
    assert [names[k] for k in graph.nodes["subject"]] == papers[1434].tolist()
    assert_same(np.stack([ids[graph.receivers], ids[graph.senders]], axis=1), cites.to_numpy())


NAMES = st.text('ab,;"\n é', min_size=1, max_size=4).filter(lambda name: name == name.strip())
IDS = st.one_of(
    st.lists(values, min_size=1, max_size=8, unique=True)
    for values in (st.integers(-3, 12), st.integers(-(2**63), 2**63 - 1), NAMES)
)


@given(
    IDS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.data()
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, ids, mark, quoting, draws):
    rows = st.integers(0, len(ids) - 1)
    weights = st.floats(width=32, allow_nan=False).filter(lambda x: abs(x) < 2**24)
    edges = draws.draw(st.lists(st.tuples(rows, rows, weights), min_size=1, max_size=8))
    folder = tmp_path_factory.mktemp("tables")
    for name, table in (
        ("n.csv", [("id", "row"), *((name, row) for row, name in enumerate(ids))]),
        ("e.csv", [("source", "target", "w"), *((ids[i], ids[j], w) for i, j, w in edges)]),
    ):
        with open(folder / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=mark, quoting=quoting).writerows(table)
    try:
        data, found, _ = gp.io.read_tables(folder / "n.csv", folder / "e.csv", return_ids=True)
    except ValueError as error:
        assume("look like rows of their own" not in str(error))
        raise
    graph = data[0]
    assert found.tolist() == ids
    assert list(zip(graph.senders, graph.receivers, graph.edges["w"], strict=True)) == edges


def test_tabs_that_only_align_and_row_numbers_that_are_no_plain_integers(read):
    expected = read("id,mass\n7,1\n8,2\n", None)[0]
    assert_same(read("7,\t1\n8,\t2\n", None, node_columns=["id", "mass"])[0], expected)
    assert_same(read("id,,mass\n7,0.0,1\n8,1.0,2\n", None)[0], expected)
    with pytest.raises(ValueError, match="column 2 has values and no name"):
        read("id,,mass\n7,0.0,1\n8,5.0,2\n", None)


def test_a_file_with_no_header_and_no_rows(read):
    graph = read("id\n7\n", "# no edges\n", edge_columns=["source", "target"])[0]
    assert (graph.n_node, graph.n_edge) == ([1], [0])


def test_a_tidied_block_is_parsed_in_pieces(read, monkeypatch):
    monkeypatch.setattr("graphpad.io._text.blocks._TIDIED_SIZE", 5)
    nodes = read("id,mass\n7,1\n8,2\n,\n9,3\n10,4\n11,5\n", None)[0].nodes
    assert nodes["mass"].tolist() == [1, 2, 3, 4, 5]
