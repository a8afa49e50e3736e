import shutil

import numpy as np
import pytest

import graphpad as gp

from helpers import RESAVED, assert_same, write_files

FILES = {
    "raw/num-node-list.csv.gz": "3\n0\n2\n",
    "raw/num-edge-list.csv.gz": "2\n0\n1\n",
    "raw/edge.csv.gz": "0,1\n1,2\n1,0\n",
    "raw/node-feat.csv.gz": "1,2\n3,4\n5,6\n7,8\n9,0\n",
    "raw/edge-feat.csv.gz": "0.5\n1.5\n2.5\n",
    "raw/graph-label.csv.gz": "1,0\n0,1\n1,1\n",
    "split/scaffold/train.csv.gz": "2\n0\n",
    "split/scaffold/test.csv.gz": "1\n",
    "mapping/mol.csv.gz": "y,smiles,mol_id\n1,CCO,A\n0,[H],B\n1,C#N,C\n",
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_files_as_people_save_them(tmp_path, resave):
    files = {name: resave(text) for name, text in FILES.items()}
    labels = "raw/graph-label.csv.gz"
    if files[labels][-2:] in (",\n", ";\n"):  # For labels that is ambiguous, and is refused.
        files[labels] = FILES[labels]
    write_files(tmp_path, files)
    expected = gp.Graph.from_edges(
        [0, 1, 1, 2, 4, 3],
        [1, 0, 2, 1, 3, 4],
        [3, 0, 2],
        n_edge=[4, 0, 2],
        nodes={"attributes": np.int32([[1, 2], [3, 4], [5, 6], [7, 8], [9, 0]])},
        edges={"attributes": np.float32([[0.5], [0.5], [1.5], [1.5], [2.5], [2.5]])},
        globals={"label": np.int32([[1, 0], [0, 1], [1, 1]])},
    )
    data = gp.io.read_ogb(tmp_path)
    assert_same(data.graph, expected)
    assert data.info["smiles"].tolist() == ["CCO", "[H]", "C#N"]
    assert {name: ids.tolist() for name, ids in data.splits.items()} == {
        "train": [2, 0],
        "test": [1],
    }


def test_a_zip_of_plain_files_without_reverse_edges(tmp_path):
    files = {name.removesuffix(".gz"): text for name, text in FILES.items()}
    files |= {"split/random/train.csv": "0\n", "raw/node_depth.csv": "0\n1\n2\n0\n1\n"}
    write_files(tmp_path / "ogbg_x", files)
    data = gp.io.read_ogb(
        shutil.make_archive(tmp_path / "x", "zip", tmp_path, "ogbg_x"), reverse_edges=False
    )
    assert data.graph.senders.tolist() == [0, 1, 4]
    assert data[2].nodes["depth"].tolist() == [[0], [1]]
    assert sorted(data.splits) == ["random/train", "scaffold/test", "scaffold/train"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,\n,\n,0\n", [[1, None], [None, None], [None, 0]]),
        ("1,\n\n,\n,0\n\n", [[1, None], [None, None], [None, 0]]),
        ('1\n""\n0\n', [[1], [None], [0]]),
        ("\n1\n\n", [[None], [1], [None]]),
        ("1\r\n\r\n0\r\n\r\n", [[1], [None], [0]]),
        ("#N/A\n1\n\n", [[None], [1], [None]]),
        ("# labels\n\n1\n0\n", [[None], [1], [0]]),
        (",\n1,0\n,1\n", [[None, None], [1, 0], [None, 1]]),
        ("1\nnan\nNA\n", [[1], [None], [None]]),
    ],
)
def test_empty_labels_are_nan(tmp_path, text, expected):
    write_files(tmp_path, {**FILES, "raw/graph-label.csv.gz": text})
    assert_same(gp.io.read_ogb(tmp_path).graph.globals["label"], np.array(expected, np.float32))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw/edge.csv.gz": None}, "edge.csv is missing"),
        ({"raw/num-node-list.csv.gz": None}, "num-node-list.csv is missing"),
        ({"raw/edge.csv.gz": "0,1\n1,2\n"}, "edge.csv.gz, line 3: the file ends early"),
        (
            {"raw/edge.csv.gz": "0,1\n1,2\n1,2\n"},
            "edge.csv.gz, line 3: the edge 1,2 leaves graph 2",
        ),
        (
            {"raw/num-edge-list.csv.gz": "2\n0\n"},
            "num-edge-list.csv.gz, line 3: the file ends early",
        ),
        ({"raw/num-edge-list.csv.gz": "2\n-1\n2\n"}, "line 2: -1 is not a possible count"),
        ({"raw/num-edge-list.csv.gz": "2\n2000000000\n1\n"}, "calls for 2000000003"),
        ({"raw/graph-label.csv.gz": "1\n0\n"}, "graph-label.csv.gz, line 3: the file ends early"),
        ({"raw/graph-label.csv.gz": "1,\n0,\n1,\n"}, "line 1: every line ends with ','"),
        ({"raw/graph-label.csv.gz": '0\n1.0\n""\n0.0\n'}, "line 1 is a header that pandas wrote"),
        ({"raw/graph-label.csv.gz": "1\n\n\n\n0\n"}, "cannot be told from blank lines"),
        (
            {"split/scaffold/test.csv.gz": "3\n"},
            "test.csv.gz, line 1: 3 is not one of the 3 graphs",
        ),
        (
            {"raw/node-feat.csv.gz": None, "raw/num-node-list.csv.gz": "3\n2000000000\n2\n"},
            "line 2: 2000000000 nodes",
        ),
    ],
)
def test_faults_name_the_file_and_line(tmp_path, changes, message):
    write_files(tmp_path, FILES | changes)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        gp.io.read_ogb(tmp_path)


def test_gzip_files_that_are_too_large_or_cut_short(tmp_path):
    write_files(tmp_path, {**FILES, "raw/edge.csv.gz": "0,1\n" * 10**6})
    with pytest.raises(ValueError, match="edge.csv.gz.*past the limit of 1000"):
        gp.io.read_ogb(tmp_path, max_unpacked_bytes=1000)
    path = tmp_path / "raw/edge.csv.gz"
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match="edge.csv.gz cannot be unpacked"):
        gp.io.read_ogb(tmp_path)


@pytest.mark.parametrize(("name", "count"), [("ogbg_molbace", 1513), ("ogbg_molesol", 1128)])
def test_public_sets(data_dir, name, count):
    data = gp.io.read_ogb(data_dir / "ogb" / name)
    bonds, labels = (
        np.loadtxt(data_dir / f"ogb/{name}/raw/{f}.csv.gz", delimiter=",")
        for f in ("edge", "graph-label")
    )
    carbons = np.strings.count(np.strings.replace(data.info["smiles"], "Cl", ""), "C")
    carbons += np.strings.count(data.info["smiles"], "c")
    assert carbons.tolist() == [(g.nodes["attributes"][:, 0] == 5).sum() for g in data]
    assert sorted(np.concatenate(list(data.splits.values()))) == list(range(count))
    assert_same(np.concatenate([g.senders for g in data]), bonds.ravel().astype(np.int32))
    np.testing.assert_allclose(data.graph.globals["label"][:, 0], labels, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("smiles\nC\n", "has 1 rows, and there are 3 graphs"),
        ("y,smiles\n1,C\n0,5,N\n1,O\n", "line 3: there are 3 values"),
        ("C\nN\nO\n", 'no column "smiles"'),
    ],
)
def test_faulty_smiles_can_be_left_out(tmp_path, text, message):
    write_files(tmp_path, FILES | {"mapping/mol.csv.gz": text})
    with pytest.raises(ValueError, match=rf'mol.csv.gz.*{message}.*ignore=\["mapping"\]'):
        gp.io.read_ogb(tmp_path)
    data = gp.io.read_ogb(tmp_path, ignore=["mapping"])
    assert (len(data), list(data.info)) == (3, [])


def test_labels_that_are_words_go_to_info(tmp_path):
    write_files(tmp_path, FILES | {"raw/graph-label.csv.gz": 'get name\nrun\n"a, b"\n'})
    data = gp.io.read_ogb(tmp_path)
    assert (data.info["label"].tolist(), data.graph.globals) == (["get name", "run", "a, b"], None)
    write_files(tmp_path, {"raw/graph-label.csv.gz": "my label\n1\n0\n1\n"})
    with pytest.raises(ValueError, match="line 1: 'my' is not a number.*no header"):
        gp.io.read_ogb(tmp_path)


def test_a_file_edited_beside_its_gzip(tmp_path):
    write_files(tmp_path, FILES | {"raw/edge.csv": FILES["raw/edge.csv.gz"].replace("\n", "\r\n")})
    assert len(gp.io.read_ogb(tmp_path)) == 3
    write_files(tmp_path, {"raw/edge.csv": "0,1\n0,2\n1,0\n"})
    with pytest.raises(ValueError, match="edge.csv and .*edge.csv.gz differ"):
        gp.io.read_ogb(tmp_path)


def test_a_header_from_pandas_in_a_split_is_no_graph(tmp_path):
    write_files(tmp_path, FILES | {"split/scaffold/test.csv.gz": "0\n1\n"})
    with pytest.raises(ValueError, match="test.csv.gz, line 1 may be a header.*as .0"):
        gp.io.read_ogb(tmp_path)
    write_files(tmp_path, {"split/scaffold/test.csv.gz": "+0\n1\n"})
    assert gp.io.read_ogb(tmp_path).splits["test"].tolist() == [0, 1]
