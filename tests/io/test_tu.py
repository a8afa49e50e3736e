import zipfile

import numpy as np
import pytest

import graphpad as gp

from helpers import RESAVED, assert_same, write_files

FILES = {
    "X_A.txt": "4, 3\n1, 2\n2, 1\n1, 2\n",
    "X_graph_indicator.txt": "1\n1\n3\n3\n3\n",
    "X_graph_labels.txt": "1\n-1\n1\n0\n",
    "X_node_labels.txt": "1, 0\n2, 0\n3, 1\n4, 1\n5, 1\n",
    "X_edge_attributes.txt": "0.5\n1.5\n2.5\n3\n",
}
EXPECTED = gp.Graph.from_edges(
    [0, 1, 0, 3],
    [1, 0, 1, 2],
    [2, 0, 3, 0],
    n_edge=[3, 0, 1, 0],
    nodes={"label": np.int32([[1, 0], [2, 0], [3, 1], [4, 1], [5, 1]])},
    edges={"attributes": np.float32([[1.5], [2.5], [3], [0.5]])},
    globals={"label": np.int32([1, -1, 1, 0])},
)


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_files_as_people_save_them(tmp_path, resave):
    write_files(tmp_path, {name: resave(text) for name, text in FILES.items()})
    assert_same(gp.io.read_tu(tmp_path).graph, EXPECTED)


def test_a_zip_with_litter_and_other_letter_case(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.ZIP", "w") as archive:
        for name, text in FILES.items():
            archive.writestr(f"X//{name.upper()}", text)
            archive.writestr(f"__MACOSX/X/._{name}", b"\0\5\26\7")
        archive.writestr("X/.DS_Store", b"\0")
    assert_same(gp.io.read_tu(tmp_path / "x.ZIP").graph, EXPECTED)


def test_nodes_may_come_in_any_order_and_edges_may_be_absent(tmp_path):
    files = {
        "X_graph_indicator.txt": "2\n1\n2\n",
        "X_graph_attributes.txt": "0.5\n1\n",
        "X_node_labels.txt": "7\n8\n9\n",
    }
    write_files(tmp_path, {**files, "X_A.txt": "3, 1\n"})
    graph = gp.io.read_tu(tmp_path)[1]
    assert (graph.nodes["label"].tolist(), graph.senders.tolist(), graph.receivers.tolist()) == (
        [7, 9],
        [1],
        [0],
    )
    write_files(tmp_path, {"X_A.txt": ""})
    assert gp.io.read_tu(tmp_path).sizes["edges"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("X_A.txt", None, "X_A.txt is missing"),
        ("X_graph_indicator.txt", None, "X_graph_indicator.txt is missing"),
        ("X_graph_labels.txt", None, "X_graph_labels.txt is missing"),
        (
            "X_A.txt",
            "4, 3\n\n2, 3\n2, 1\n1, 2\n",
            "X_A.txt, line 3: the edge 2, 3 crosses from graph 1 to graph 3",
        ),
        ("X_A.txt", "4, 3\n0, 1\n", "X_A.txt, line 2: 0 is no node id"),
        ("X_A.txt", "4, 3\n1, 4294967298\n", "X_A.txt, line 2: 4294967298 is no node id"),
        ("X_A.txt", "4, 3\n1\n", "X_A.txt, line 2: there are 1 values"),
        ("X_A.txt", "4, 3\n1,\n", "X_A.txt, line 2: a value is missing"),
        ("X_A.txt", "4, 3, 1\n", "X_A.txt, line 1: there are 3 values"),
        ("X_A.txt", "4, 3.5\n", "X_A.txt, line 1: 3.5 is no usable integer"),
        ("X_A.txt", "from, to\n4, 3\n", "X_A.txt, line 1: 'from' is not a number.*no header"),
        ("X_A.txt", b"4, 3\n\xe9\n", "X_A.txt, line 2: this is not UTF-8"),
        ("X_node_labels.txt", "1\n2\n", "X_node_labels.txt, line 3: the file ends early.*has 5"),
        (
            "X_edge_attributes.txt",
            "1\n" * 5,
            "X_edge_attributes.txt, line 5: the file goes on too long",
        ),
        ("X_A.txt", "#N/A,3\n4, 3\n", "X_A.txt, line 1: '#N/A' is not a number"),
        ("X_A.txt", "4, 3\n#N/A,3\n", "X_A.txt, line 2: '#N/A' is not a number"),
        ("X_A.txt", "4, 3\n#x,3\n", "X_A.txt, line 2: '#x' is not a number"),
        ("X_node_labels.txt", "0,5\n1,05\n2,5\n3,5\n4,5\n", "line 2: '1,05'.*decimal comma"),
        (
            "X_graph_labels.txt",
            "1\n1\n",
            "indicator.txt, line 3: 3 .*X_graph_labels.txt ends early",
        ),
        ("X_graph_indicator.txt", "1\n1\n3\n", "X_A.txt, line 1: 4 .*indicator.txt ends early"),
        (
            "X_graph_indicator.txt",
            "1\n1\n3\n3\n999999999999\n",
            "line 5: 999999999999 is no graph id",
        ),
        ("Y_A.txt", "1, 2\n", "2 data sets"),
    ],
)
def test_faults_name_the_file_and_line(tmp_path, name, text, message):
    write_files(tmp_path, {**FILES, name: text})
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        gp.io.read_tu(tmp_path)


def test_archives_that_are_too_large_or_cut_short(tmp_path):
    path = tmp_path / "x.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in FILES.items():
            archive.writestr(name, text + "\n" * 4000)
    assert len(gp.io.read_tu(path, max_unpacked_bytes=21_000)) == 4
    with pytest.raises(ValueError, match="past the limit of 10000.*max_unpacked_bytes"):
        gp.io.read_tu(path, max_unpacked_bytes=10_000)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="x.zip is truncated"):
        gp.io.read_tu(path)


@pytest.mark.parametrize(
    "name",
    [
        *["MUTAG", "Fingerprint", "Letter-low", "Cuneiform"],
        pytest.param("IMDB-BINARY", marks=pytest.mark.slow),
        pytest.param("PROTEINS", marks=pytest.mark.slow),
    ],
)
def test_public_sets_match_a_line_by_line_reading(data_dir, name):
    with zipfile.ZipFile(data_dir / f"tu/{name}.zip") as archive:

        def lines(suffix):
            member = next(m for m in archive.namelist() if m.endswith(suffix))
            return [
                [int(x) for x in line.split(b",")] for line in archive.read(member).splitlines()
            ]

        edges, owners, labels = map(lines, ("_A.txt", "_graph_indicator.txt", "_graph_labels.txt"))
    graph = gp.io.read_tu(data_dir / f"tu/{name}.zip").graph
    assert graph.globals["label"][:, None].tolist() == labels
    assert (gp.graph_ids(graph, "nodes")[:, None] + 1).tolist() == owners
    assert (np.stack([graph.senders, graph.receivers], axis=1) + 1).tolist() == edges
    assert (graph.n_node == 0).sum() == (651 if name == "Fingerprint" else 0)


def test_a_header_from_pandas_is_not_taken_for_a_label(tmp_path):
    write_files(tmp_path, FILES | {"X_graph_labels.txt": "0\n1\n-1\n1\n"})
    with pytest.raises(ValueError, match="graph_labels.txt, line 1: '0' may be a header.*as .0"):
        gp.io.read_tu(tmp_path)
    write_files(tmp_path, {"X_graph_labels.txt": "+0\n1\n-1\n1\n"})
    assert gp.io.read_tu(tmp_path).graph.globals["label"].tolist() == [0, 1, -1, 1]
    for name, header in (("A", "0,1"), ("node_labels", "0,1"), ("graph_indicator", "0")):
        write_files(tmp_path, FILES | {f"X_{name}.txt": f"{header}\n{FILES[f'X_{name}.txt']}"})
        with pytest.raises(ValueError, match=f"{name}.txt, line 1 is a header that pandas wrote"):
            gp.io.read_tu(tmp_path)


def test_label_lines_of_different_lengths_are_ragged(tmp_path):
    labels = {
        "X_graph_indicator.txt": "3\n3\n1\n1\n1\n",
        "X_node_labels.txt": "0, 1\n0, 2, 5, 1\n0, 3\n0, 4\n0, 5, 6, 1, 7, 0\n",
    }
    write_files(tmp_path, FILES | labels)
    found = gp.io.read_tu(tmp_path).graph.nodes["label"]
    assert found.to_list() == [[0, 3], [0, 4], [0, 5, 6, 1, 7, 0], [0, 1], [0, 2, 5, 1]]
    write_files(tmp_path, {"X_node_labels.txt": "1\n2\n3, 4\n5\n6\n"})
    with pytest.raises(ValueError, match="line 3: there are 2 values.*pairs of a time"):
        gp.io.read_tu(tmp_path)


def test_a_public_temporal_set(data_dir):
    with zipfile.ZipFile(data_dir / "tu/tumblr_ct1.zip") as archive:
        lines = archive.read("tumblr_ct1/tumblr_ct1_node_labels.txt").splitlines()
    found = gp.io.read_tu(data_dir / "tu/tumblr_ct1.zip").graph.nodes["label"]
    assert found.to_list() == [list(map(int, line.split(b","))) for line in lines]


@pytest.mark.parametrize("edges", [FILES["X_A.txt"], FILES["X_A.txt"].replace(" ", "")])
def test_one_column_with_decimal_commas_is_not_taken_for_two_in_silence(tmp_path, edges):
    write_files(tmp_path, FILES | {"X_A.txt": edges, "X_edge_attributes.txt": "1,5\n2,25\n" * 2})
    with pytest.raises(ValueError, match="line 1: '1,5' may be two numbers.*decimal="):
        gp.io.read_tu(tmp_path)
    for decimal, first in ((",", [2.25]), (".", [2, 25])):
        assert gp.io.read_tu(tmp_path, decimal=decimal)[0].edges["attributes"][0].tolist() == first


def test_comments_and_attributes_that_need_64_bits(tmp_path):
    changes = {"X_A.txt": "#from, to\n# edges\n" + FILES["X_A.txt"] + "# 1, 2\n"}
    write_files(tmp_path, FILES | changes | {"X_edge_attributes.txt": "1\n1e60\n1e-60\nnan\n"})
    found = gp.io.read_tu(tmp_path).graph.edges["attributes"]
    assert_same(found, np.float64([[1e60], [1e-60], [np.nan], [1]]))
