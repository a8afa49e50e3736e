"""Stores without edges, which have format version 3. `tests/data` opens the other versions."""

import json

import graphpad as gp

from helpers import ROOT, assert_same
from stored_objects import version_3_dataset

FOLDER = ROOT / "tests/stored/store_v3"


def test_a_version_3_store_finds_its_edges_again():
    assert json.loads((FOLDER / "manifest.json").read_text())["version"] == 3
    opened = gp.Dataset.open(FOLDER)
    gp.validate(opened)
    assert sorted(gp.edge_vectors(opened.graph)[:, 0].tolist()) == [-1.25, -1, 1, 1.25]
    assert_same(opened.graph, version_3_dataset(store_edges=True).graph)
    assert opened.splits["test"].tolist() == [1]
