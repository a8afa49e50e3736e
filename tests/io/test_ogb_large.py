"""OGB's node-level and link-level layouts, as small synthetic files."""

import importlib.util
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphpad as gp
from graphpad._cli.command import main

from helpers import RESAVED, assert_same, write_files

ONE_TYPE = {
    "raw/num-node-list.csv.gz": "4\n",
    "raw/num-edge-list.csv.gz": "3\n",
    "raw/edge.csv.gz": "0,1\n1,2\n3,1\n",
    "raw/node-feat.csv.gz": "0.5,2\n3,4\n5,6\n7,8\n",
    "raw/edge-feat.csv.gz": "0.25\n1.5\n2.5\n",
    "raw/node_year.csv.gz": "2001\n2002\n2003\n2004\n",
    "raw/edge_weight.csv.gz": "1\n2\n3\n",
    "raw/node-label.csv.gz": "1\n0\n2\n1\n",
    "split/time/train.csv.gz": "3\n0\n",
    "split/time/valid.csv.gz": "1\n",
    "split/time/test.csv.gz": "2\n",
}
WRITES, CITES = "raw/relations/author___writes___paper", "raw/relations/paper___cites___paper"
TRIPLETS = "author,writes,paper\npaper,cites,paper\n"
TYPES = {
    "raw/num-node-dict.csv.gz": "author,paper,venue\n2,3,1\n",
    "raw/triplet-type-list.csv.gz": TRIPLETS,
    f"{WRITES}/num-edge-list.csv.gz": "3\n",
    f"{WRITES}/edge.csv.gz": "0,2\n1,0\n1,2\n",
    f"{WRITES}/edge_reltype.csv.gz": "0\n0\n0\n",
    f"{CITES}/num-edge-list.csv.gz": "2\n",
    f"{CITES}/edge.csv.gz": "0,1\n2,1\n",
    f"{CITES}/edge_reltype.csv.gz": "1\n1\n",
    "raw/node-feat/paper/node-feat.csv.gz": "0.5,1\n2,3\n4,5\n",
    "raw/node-feat/paper/node_year.csv.gz": "2010\n2011\n2012\n",
    "raw/nodetype-has-label.csv.gz": "author,paper,venue\nFalse,True,False\n",
    "raw/node-label/paper/node-label.csv.gz": "7\n8\n9\n",
    "split/time/nodetype-has-split.csv.gz": "author,paper,venue\nFalse,True,False\n",
    "split/time/paper/train.csv.gz": "2\n",
    "split/time/paper/valid.csv.gz": "0\n",
    "split/time/paper/test.csv.gz": "1\n",
}


def read(folder, files, reverse_edges=True, **options):
    write_files(folder, files)
    return gp.io.read_ogb(folder, reverse_edges=reverse_edges, **options)


def splits_in(data):
    return {name: rows.tolist() for name, rows in data.splits.items()}


def ends_in(edges):
    return np.stack([edges.senders.values, edges.receivers.values])


@pytest.fixture
def ogb(monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # It would go online.
    if importlib.util.find_spec("ogb") is None:
        pytest.skip("make test-pyg runs this")
    return importlib.import_module("ogb.io.read_graph_raw")


@pytest.mark.parametrize("reverse", [False, True])
def test_one_type_reads_as_with_ogbs_own_reader(tmp_path, ogb, reverse):
    graph = read(tmp_path, ONE_TYPE, reverse_edges=reverse)[0]
    (theirs,) = ogb.read_csv_graph_raw(tmp_path / "raw", reverse, ["node_year"], ["edge_weight"])
    ours = {"num_nodes": graph.n_node[0], "edge_index": ends_in(graph.sets["edges"])}
    ours |= {"node_feat": graph.nodes["attributes"], "node_year": graph.nodes["year"]}
    ours |= {"edge_feat": graph.edges["attributes"], "edge_weight": graph.edges["weight"]}
    np.testing.assert_equal(ours, theirs)


def test_several_types_read_as_with_ogbs_own_reader(tmp_path, ogb):
    data = read(tmp_path, TYPES, reverse_edges=False)
    raw, sets = tmp_path / "raw", data[0].sets
    (theirs,) = ogb.read_csv_heterograph_raw(raw, False, ["node_year"], ["edge_reltype"])
    edges = {tuple(name.split("__")): rows for name, rows in sets.items() if "__" in name}
    ours = {
        "num_nodes_dict": {name: rows.num_rows for name, rows in sets.items() if "__" not in name},
        "edge_index_dict": {key: ends_in(rows) for key, rows in edges.items()},
        "edge_feat_dict": None,
        "edge_reltype": {key: rows.features["reltype"] for key, rows in edges.items()},
        "node_feat_dict": {"paper": sets["paper"].features["attributes"]},
        "node_year": {"paper": sets["paper"].features["year"]},
    }
    np.testing.assert_equal(ours, theirs)
    np.testing.assert_equal(
        {"paper": sets["paper"].features["label"]}, ogb.read_node_label_hetero(raw)
    )
    np.testing.assert_equal(
        tuple({"paper": data.splits[f"paper/{part}"]} for part in ("train", "valid", "test")),
        ogb.read_nodesplitidx_split_hetero(tmp_path / "split/time"),
    )


def test_node_splits_are_the_seeds_of_a_sampler(tmp_path):
    data = read(tmp_path, ONE_TYPE | {"raw/species.csv.gz": "9\n9\n4\n4\n"})
    assert splits_in(data) == {"train": [3, 0], "valid": [1], "test": [2]}
    assert data[0].nodes["species"].tolist() == [[9], [9], [4], [4]]
    sampler = gp.NodeSampler(data, "train", [2], 4)
    labels = gp.Loader(sampler, sampler.budget()).predict(
        lambda batch: gp.gather(batch, "seeds", batch.nodes["year"], at="node")
    )
    assert labels.tolist() == [[2004], [2001]]


@pytest.mark.parametrize("kind", [kind for kind in RESAVED if kind != "upper case"])
def test_several_types_as_people_save_them(tmp_path, kind):
    files = {name: RESAVED[kind](text) for name, text in TYPES.items()}
    data = read(tmp_path, files | {name: x for name, x in TYPES.items() if "node-label" in name})
    paper = {"attributes": np.float32([[0.5, 1], [2, 3], [4, 5]])}
    paper |= {"year": np.int32([[2010], [2011], [2012]]), "label": np.int32([[7], [8], [9]])}
    writes = gp.Index([0, 1, 1], "author"), gp.Index([2, 0, 2], "paper")
    cites = gp.Index([0, 1, 2, 1], "paper"), gp.Index([1, 0, 1, 2], "paper")
    zeros, ones = {"reltype": np.zeros((3, 1), np.int32)}, {"reltype": np.ones((4, 1), np.int32)}
    sets = {"author": gp.NodeSet(2), "paper": gp.NodeSet(3, paper), "venue": gp.NodeSet(1)}
    sets["author__writes__paper"] = gp.EdgeSet(3, *writes, zeros)
    sets["paper__rev_writes__author"] = gp.EdgeSet(3, *writes[::-1], zeros)
    sets["paper__cites__paper"] = gp.EdgeSet(4, *cites, ones)
    assert_same(data.graph, gp.Graph(sets))
    assert splits_in(data) == {"paper/train": [2], "paper/valid": [0], "paper/test": [1]}


def test_several_graphs_of_several_types(tmp_path):
    files = {name: text for name, text in TYPES.items() if "split" not in name}
    files["raw/num-node-dict.csv.gz"] = "author,paper,venue\n1,1,0\n1,2,1\n"
    files |= {f"{WRITES}/num-edge-list.csv.gz": "1\n2\n", f"{WRITES}/edge.csv.gz": "0,0\n0,0\n0,1"}
    files |= {f"{CITES}/num-edge-list.csv.gz": "0\n2\n", f"{CITES}/edge.csv.gz": "0,1\n1,1\n"}
    data = read(tmp_path, files | {"split/random/train.csv": "1\n"})
    assert ends_in(data.graph.sets["author__writes__paper"]).tolist() == [[0, 1, 1], [0, 1, 2]]
    assert data.subset("train").sizes["paper"].tolist() == [2]


def test_a_zip_converts_to_a_store_with_its_splits(tmp_path, capsys):
    write_files(tmp_path / "mag", TYPES)
    archive = shutil.make_archive(tmp_path / "mag", "zip", tmp_path, "mag")
    assert main(["convert", archive, str(tmp_path / "store")]) == 0
    assert splits_in(gp.Dataset.open(tmp_path / "store"))["paper/train"] == [2]
    assert main(["inspect", str(tmp_path / "store")]) == 0
    assert "paper/train 1" in capsys.readouterr().out


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the pickle was loaded",)


def test_pickled_splits_are_never_loaded(tmp_path):
    files = {name: text for name, text in ONE_TYPE.items() if "split" not in name}
    files |= {f"split/target/{name}.pt": pickle.dumps(Trap()) for name in ("train", "split_dict")}
    data = read(tmp_path, files)
    assert data.attrs["pickled_splits"] == ["split/target/split_dict.pt", "split/target/train.pt"]
    assert (dict(data.splits), data.sizes["edges"][0]) == ({}, 6)


BARE = {name: ONE_TYPE[name] for name in list(ONE_TYPE)[:3]}
PUBLISHED = {  # the name of its download, its split, its other files, and whether it gets reverses
    "ogbg-molhiv": ("hiv", "scaffold", [], True),
    "ogbg-ppa": ("ogbg_ppi_medium", "species", [], True),
    "ogbg-code2": (
        "code2",
        "project",
        ["node_is_attributed", "node_dfs_order", "node_depth"],
        False,
    ),
    "ogbl-ppa": ("ppassoc", "throughput", [], True),
    "ogbl-collab": ("collab", "time", ["edge_weight", "edge_year"], True),
    "ogbl-citation2": ("citation-v2", "time", ["node_year"], False),
    "ogbl-wikikg2": ("wikikg-v2", "time", ["edge_reltype"], False),
    "ogbl-ddi": ("ddi", "target", [], True),
    "ogbl-biokg": ("biokg", "random", ["edge_reltype"], False),
    "ogbn-proteins": ("proteins", "species", ["node_species"], True),
    "ogbn-products": ("products", "sales_ranking", [], True),
    "ogbn-arxiv": ("arxiv", "time", ["node_year"], False),
    "ogbn-mag": ("mag", "time", ["node_year", "edge_reltype"], False),
}


def test_the_published_sets_are_as_in_ogbs_own_tables(ogb):
    tables = Path(ogb.__file__).parent.parent.glob("*/master.csv")
    theirs = pd.concat([pd.read_csv(x, index_col=0, keep_default_na=False).T for x in tables])
    for name, own in PUBLISHED.items():
        row = theirs.loc[name]
        files = f"{row['additional node files']},{row['additional edge files']}".split(",")
        extras = [file for file in files if file != "None"]
        assert own == (
            row["download_name"],
            row["split"],
            extras,
            row["add_inverse_edge"] == "True",
        )


@pytest.mark.parametrize("name", PUBLISHED)
def test_reverses_are_added_where_ogb_adds_them(tmp_path, name):
    download, scheme, extras, has_reverses = PUBLISHED[name]
    files = BARE | {f"raw/{x}.csv.gz": "1\n" * (4 if x[0] == "n" else 3) for x in extras}
    files[f"split/{scheme}/train.csv.gz"] = "0\n"
    write_files(tmp_path / name.replace("-", "_"), BARE)
    write_files(tmp_path / "renamed", files)
    write_files(tmp_path / download, files)
    archive = shutil.make_archive(tmp_path / "download", "zip", tmp_path, download)
    for path in (tmp_path / name.replace("-", "_"), tmp_path / "renamed", archive):
        assert gp.io.read_ogb(path).sizes["edges"].tolist() == [6 if has_reverses else 3]


def test_an_unknown_set_must_say_whether_it_is_directed(tmp_path):
    with pytest.raises(ValueError, match="not known as one of OGB's.*reverse_edges=False"):
        read(tmp_path, BARE, reverse_edges=None)
    assert "paper__rev_writes__author" not in read(tmp_path / "m", TYPES, None).sizes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw/num-node-dict.csv.gz": None}, "num-node-dict.csv is missing"),
        ({"raw/num-node-dict.csv.gz": "2,3,1\n"}, "names of the node types"),
        ({"raw/num-node-dict.csv.gz": "author,paper\n2,-3\n"}, "line 2: .*is not a count"),
        ({"raw/num-node-dict.csv.gz": "author,paper,x\n2,3,2000000000\n"}, "line 2: 2000000000"),
        ({"raw/triplet-type-list.csv.gz": "a,b,c\nauthor,writes,paper\n"}, "line 1: .*no header"),
        ({"raw/triplet-type-list.csv.gz": TRIPLETS * 2}, "line 3: .*a second set"),
        ({"raw/triplet-type-list.csv.gz": ""}, "lists no relation"),
        ({f"{CITES}/edge.csv.gz": None}, "paper___cites___paper/edge.csv is missing"),
        ({f"{WRITES}/edge.csv.gz": "0,2\n2,0\n1,2\n"}, 'line 2: .*2 nodes of type "author"'),
        ({"raw/node-label/paper/node-label.csv.gz": "7\n"}, "line 2: the file ends early"),
        ({"split/time/paper/test.csv.gz": "3\n"}, 'line 1: 3 is not one of the 3 rows of "paper"'),
        ({"split/time/book/test.csv.gz": "0\n"}, 'a split of "book"'),
    ],
)
def test_faults_name_the_file_and_line(tmp_path, changes, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read(tmp_path, TYPES | changes)


def test_a_relation_that_is_not_listed_is_not_dropped(tmp_path):
    files = TYPES | {"raw/triplet-type-list.csv.gz": "author,writes,paper\n"}
    with pytest.raises(ValueError, match=r"ignore=\['relations/paper___cites___paper'\]"):
        read(tmp_path, files)
    data = read(tmp_path, files, ignore=["relations/paper___cites___paper"])
    assert "paper__cites__paper" not in data.sizes
    with pytest.raises(ValueError, match='lists rows of "paper", so pass name="paper"'):
        gp.NodeSampler(data, "paper/train", [1], 1, name="author")
    with pytest.raises(KeyError, match="no split of nodes called 'train'.*paper/train"):
        gp.NodeSampler(data, "train", [1], 1, name="paper")


def test_no_features_or_splits_are_left_out_unasked(tmp_path):
    with pytest.raises(ValueError, match=r"node-feat has \['papers'\], which num-node-dict"):
        read(tmp_path / "a", TYPES | {"raw/node-feat/papers/node-feat.csv": "1\n"})
    assert "year" not in read(tmp_path / "b", ONE_TYPE, ignore="node_year.csv")[0].nodes
    assert splits_in(read(tmp_path / "b/raw", {}))["train"] == [3, 0]
    with pytest.raises(ValueError, match='ignore names "year", which is no file'):
        read(tmp_path / "b", {}, ignore="year")


def test_the_binary_layout_is_named(tmp_path):
    with pytest.raises(ValueError, match="data.npz is in OGB's binary layout"):
        read(tmp_path, {"raw/data.npz": b"PK"})


def test_the_public_link_level_set(data_dir):
    data = gp.io.read_ogb(data_dir / "ogb/ogbl_ddi")
    assert {name: n.tolist() for name, n in data.sizes.items()} == {
        "nodes": [4267],
        "edges": [2 * 1_067_911],
    }
