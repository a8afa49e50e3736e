"""Tables that could be read in two ways. Each is an error, and one argument settles it."""

import gzip

import numpy as np
import pandas as pd
import pytest

import graphpad as gp

from helpers import assert_same, write_files

NODES = "id,mass\n30,0.5\n10,1.5\n20,2.5\n"
EDGES = "source,target\n10,20\n30,10\n"
BARE = {"edge_columns": "source,target"}


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message", "count"),
    [
        (NODES + "Total,4.5\n", EDGES, {}, "line 5: 'Total' is no integer", 4),
        ("id\na\nb\nSum\n", "source,target\na,b\n", {}, "line 4: 'Sum' seems to start a row", 3),
        (None, EDGES + "Total,5\n", {}, "line 4: 'Total' is no integer", 5),
        (None, "source,target\na,b\nTotal:,1\n", {}, "line 3: 'Total:' seems to start a row", 4),
        (None, EDGES + "NA,10\n", {}, "line 4: 'NA' is no integer", 4),
        (None, EDGES + "10,NULL\nnan,NA\n", {}, "'(NULL|nan|NA)' is no integer", 6),
        (NODES + "NULL,1\n", EDGES + "NULL,10\n", {}, "nodes.csv, line 5: 'NULL' is no", 4),
        (None, EDGES + "1.23457E+15,10\n", {}, r"line 4: '1.23457E\+15' has been rounded", 4),
        (None, "source,target\n1.23457e+15,1.23458e+15\n", {}, "has been rounded", 2),
        ("id\n9007199254740992.0\n", None, {}, "has been rounded", 1),
        (None, "#N/A,3\n1,2\n", BARE, "line 1: '#N/A' is a spreadsheet's error", 4),
        (None, "1,2\n#N/A,3\n", BARE, "line 2: '#N/A' is a spreadsheet's error", 4),
        (None, "source,target\na,b\nb,#REF!\n", {}, "line 3: '#REF!' is a spreadsheet's", 3),
        (None, "source,target\na,b\nNULL,c\n", {}, "line 3: 'NULL' may stand for a missing", 4),
        ("id\na\nb\n(2 rows)\n", None, {}, "line 4: .*row of totals", 3),
        (None, "#tag,3\n1,2\n", BARE, "line 1: '#tag' is no integer", 4),
        (None, "from,to\na,b\n", BARE, "line 1: 'from' seems to start a header", 4),
        (None, "source,target\nAlice,Bo\nBo,alice\n", {}, "line 3: 'alice' and 'Alice'", 3),
        ("id\nAlice\nalice\n", None, {}, "line 3: 'alice' and 'Alice' may be one", 2),
        (None, "source,target\n7,007\n", {}, "'007' and '7' may be one", 2),
        ("id\nx\ny\nz\n5\n5.0\n", None, {}, "5.0 and '5' may be one", 5),
        ("id\nAcme Inc\nAcme Inc.\n", None, {}, "may be one", 2),
        ("graph_id,id\nm,1\nM,2\n", None, {}, "line 3: 'M' and 'm' may be one", 2),
        ("id,k\n1,cat\n2,Cat\n", None, {"classes": "k"}, "'cat' and 'Cat' may be one", 2),
        ("id,k\n1,7\n2,007\n", None, {"classes": "k"}, "may be one", 2),
    ],
)
def test_a_slip_among_ids_or_classes(read_text, nodes, edges, options, message, count):
    with pytest.raises(ValueError, match=message) as caught:
        read_text(nodes, edges, **options)
    column = str(caught.value).split('verbatim=["')[1].split('"')[0]
    assert read_text(nodes, edges, verbatim=[column], **options).sizes["nodes"].sum() == count


@pytest.mark.parametrize(
    "names",
    [
        ["NA", "null", "None", "nan", "FR"],
        ["007", "012", "123"],
        ["1.1", "1.10", "1E5", "True"],
        ["1", "2", "3", "root"],
        [str(2**64 - 1), str(2**64 - 2), "5"],
    ],
)
def test_ids_that_are_no_slip(read_text, names):
    edges = "source,target\n" + "".join(f"{name},{names[0]}\n" for name in names)
    data, ids, _ = read_text("\n".join(["id", *names]), edges, return_ids=True)
    assert (list(map(str, ids)), data[0].senders.tolist()) == (names, list(range(len(names))))


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        (EDGES, {"ignore": ["lable"]}, r"ignore names \['lable'\].*'target'"),
        (EDGES, {"verbatim": ["x"]}, r"verbatim names \['x'\]"),
        (EDGES, {"decimal": ";"}, "decimal must be"),
        (EDGES + "\\N,10\n", {}, 'line 4: "source" is empty or null'),
        ('source,target\n"5\\" disk",b\n', {}, "line 2.*lost a quote.*Spark"),
        ('source,target\n"a \\"b\\", c",d\n', {}, "line 2: there are 3 values.*Spark"),
        ("source\ttarget\n1\t999\n1.000\t2\n", {}, "line 3: 1.000 and '1' may be one"),
        ("source,target\na,b\n# c, d\n", {}, "line 3: .*a comment or a row.*in quotes"),
        ("%MatrixMarket matrix\n3 3 2\n1 2 0.5\n", {"edge_columns": "source,target,w"}, "mmread"),
        ("%%MatrixMarket matrix\n3 3 2\n1 2 0.5\n", {}, "mmread"),
        ("0 1 {'weight': 3}\n", BARE, "line 1: .*NetworkX"),
        ("0 1 {}\n1 2 {'a': 1, 'b': 2}\n", BARE, "line 2: .*NetworkX"),
        ('source,target,a,b\nu,v,,\nu,v,"x,y\nv,w,x,y"\n', {"ignore": "?"}, "line 3: .*like rows"),
        ("0 1 {}\n", BARE, "line 1: .*NetworkX"),
        ("source,target\nsource,a\nsource,target\n", {}, "line 3: .*the header again, or a row"),
    ],
)
def test_the_cause_is_named(read_text, edges, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(None, edges, **options)


def test_below_a_header_nodes_may_be_called_like_headings(read_text):
    assert read_text(None, "source,target\nstart,end\n")[0].n_node == [2]


def test_a_header_that_comes_again_is_no_edge(read_text):
    edges = 'source,target\nann,bob\nsource,target\nbob,cy\n"Source","Target"\n'
    data, ids, _ = read_text(None, edges, return_ids=True)
    assert (ids.tolist(), data[0].receivers.tolist()) == (["ann", "bob", "cy"], [1, 2])
    numbered = read_text(None, '0,1\n0,1\n"",""\n1,2\n', source="0", target="1")
    assert numbered[0].senders.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("cells", "by_point", "by_comma"),
    [
        (["1.200", "950"], np.float32([1.2, 950]), np.int32([1200, 950])),
        (["1,200", "950"], np.int32([1200, 950]), np.float32([1.2, 950])),
        (["1,234.5", "2"], np.float32([1234.5, 2]), None),
        (["1.234.567,5", "2"], None, np.float64([1234567.5, 2])),
        (["1 234", "1'000"], np.int32([1234, 1000]), np.int32([1234, 1000])),
    ],
)
def test_the_decimal_mark_is_asked_for(read_text, cells, by_point, by_comma):
    nodes = "id;m\n1;{}\n2;{}\n".format(*cells)
    with pytest.raises(ValueError, match='line 2, column "m".*decimal=","'):
        read_text(nodes)
    for decimal, expected in ((".", by_point), (",", by_comma)):
        if expected is None:
            with pytest.raises(ValueError, match="line 2.*is not a number"):
                read_text(nodes, decimal=decimal)
        else:
            assert read_text(nodes, decimal=decimal)[0].nodes["m"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    "names", [("userId", "movieId"), ("user", "item"), ("paper_id", "author_id")]
)
def test_two_kinds_of_node_are_not_merged(names):
    edges, ends = (
        pd.DataFrame([[1, 1], [1, 2]], columns=names),
        dict(zip(("source", "target"), names, strict=True)),
    )
    with pytest.raises(ValueError, match="1 ids are on both sides.*read_relational.*one_kind=True"):
        gp.io.read_tables(edges=edges, **ends)
    assert gp.io.read_tables(edges=edges, one_kind=True, **ends)[0].n_node == [2]
    assert gp.io.read_tables(edges=edges + [0, 5], **ends)[0].n_node == [3]  # noqa: RUF005


@pytest.mark.parametrize(
    "names",
    ["from,to", "u,v", "user1,user2", "FromNodeId,ToNodeId", "follower,followee", "citing,cited"],
)
def test_two_ends_of_one_kind(read_text, names):
    source, target = names.split(",")
    assert read_text(None, f"{names}\n1,1\n1,2\n", source=source, target=target)[0].n_node == [2]


def test_ids_in_thousands(read_text):
    nodes, edges = "id\n1\n2\n1000\n1001\n", "source;target\n2;1.000\n"
    with pytest.raises(ValueError, match="line 2, column \"target\": '1.000' may be in thousands"):
        read_text(nodes, edges)
    assert read_text(nodes, edges, decimal=".")[0].receivers.tolist() == [0]
    assert read_text(nodes, edges + "2;1.001\n", decimal=",")[0].receivers.tolist() == [2, 3]


def test_konects_note_of_two_kinds(read_text):
    with pytest.raises(ValueError, match="bipartite.*read_relational"):
        read_text(None, "% bip unweighted\n% 2 1 2\n1 1\n1 2\n", **BARE)
    graph = read_text(None, "% asym unweighted\n% 2 2 2\n1 1\n1 2\n", **BARE)[0]
    assert_same(graph, gp.Graph.from_edges([0, 0], [0, 1], 2))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("e.csv", lambda path: gp.io.read_tables(edges=path)),
        ("e.csv.gz", lambda path: gp.io.read_tables(edges=path)),
        ("e.parquet", lambda path: gp.io.read_tables(edges=path)),
        ("x.zip", gp.io.read_tu),
        ("x.xyz.gz", gp.io.read_xyz),
        ("g.jsonl", lambda path: gp.io.read_records(path, gp.io.RecordSchema())),
    ],
)
def test_a_file_that_git_has_not_fetched(tmp_path, name, read):
    (tmp_path / name).write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    )
    with pytest.raises(ValueError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        read(tmp_path / name)


def test_damaged_compressed_files(tmp_path):
    for raw in (
        b"BZh91AY&SYxxxx" * 9,
        b"\xfd7zXZ\0" + b"x" * 99,
        gzip.compress(b"a")[:-5] + b"xxxxx",
    ):
        write_files(tmp_path, {"e.csv": raw})
        with pytest.raises(ValueError, match="e.csv cannot be unpacked"):
            gp.io.read_tables(edges=tmp_path / "e.csv")
