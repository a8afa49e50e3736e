"""The rules of docs/architecture.md, on which new readers, operations and sources rely."""

import ast
import collections
import functools
import re
import sys

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._core.tables.convert import to_table

from helpers import ROOT, sized
from stored_objects import budget, padded, version_1_dataset

PACKAGE = ROOT / "graphpad"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}
BUDGET = budget()


@functools.cache
def all_nodes(tree):
    return list(ast.walk(tree))


def nodes_of(tree, kind):
    return [node for node in all_nodes(tree) if isinstance(node, kind)]


@functools.cache
def names_used(tree):
    return {
        *(node.attr for node in nodes_of(tree, ast.Attribute)),
        *(alias.name for node in nodes_of(tree, ast.ImportFrom) for alias in node.names),
    }


def foreign_private_names(tree):
    """The private attributes and imports that a module uses, and does not itself define."""
    own = {"_replace", "_asdict", "_fields"}  # These are public on named tuples.
    own |= {node.name for node in nodes_of(tree, ast.FunctionDef)}
    own |= {ast.unparse(node.target) for node in nodes_of(tree, ast.AnnAssign)}
    own |= {a.attr for a in nodes_of(tree, ast.Attribute) if ast.unparse(a.value) == "self"}
    own |= {a.name for i in nodes_of(tree, ast.ImportFrom) if not i.module for a in i.names}
    return {name for name in names_used(tree) - own if name[0] == "_" and name[-2:] != "__"}


def test_no_module_reaches_into_the_private_names_of_another():
    intruder = ast.parse("from .graph import _flatten; graph._leaves; self._own; other._own")
    assert foreign_private_names(intruder) == {"_flatten", "_leaves"}
    found = {path: foreign_private_names(tree) for path, tree in SOURCES.items()}
    assert {path: names for path, names in found.items() if names} == {}


def test_a_name_means_one_thing():
    """Only a private function, whose meaning ends with its file, may have a name twice."""
    homes = collections.defaultdict(set)
    for path, tree in SOURCES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].add(path)
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                homes[node.name].add(path)
    assert homes["Graph"] == {"_core/graphs/graph.py"}
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_files_that_comments_and_the_manual_name_exist():
    folders = [ROOT / name for name in ("graphpad", "docs", "tests", "examples", "benchmarks")]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    paths = "\n".join(path.as_posix() for path in files) + "\n"
    named = {
        (path.name, name)
        for path in [*PACKAGE.rglob("*.py"), *ROOT.glob("docs/*.md")]
        for name in re.findall(r"`([\w/]+\.py|(?:io/|interop/|tests/)?_[\w/]+/)`", path.read_text())
    }
    assert ("architecture.md", "_core/") in named
    assert {(path, name) for path, name in named if f"/{name}" not in paths} == set()


def test_only_the_core_knows_where_a_graphs_leaves_lie():
    positions = {"graph_from_leaves", "leaves_across", "size_leaves", "marker_leaves"}
    positions |= {
        "graphs_from_leaves",
        "leaf_picker",
        "row_leaves",
        "attribute_leaves",
        "set_leaves",
        "num_leaves",
    }
    for name in positions:
        users = {path.split("/")[0] for path, tree in SOURCES.items() if name in names_used(tree)}
        assert users == {"_core"}, name


@pytest.mark.parametrize(
    "module",
    [
        "loader",
        "epoch",
        "position",
        "scan/loop",
        "scan/feeds",
        "delivery/delivery",
        "delivery/chunks",
    ],
)
def test_the_loader_and_the_scan_never_see_a_datasets_columns(module):
    used = names_used(SOURCES[f"_loading/{module}.py"])
    inside = {"dataset_columns", "DatasetSource", "GraphColumns", "Table", "Cutter", "sizes"}
    assert used & inside == set()


def conversions(function):
    """How many graphs `function()` turns into columns."""
    calls = []
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        function()
    finally:
        sys.setprofile(before)
    return calls.count(to_table.__code__)


def keep_papers(graph):
    keep = {"paper": np.arange(graph.sets["paper"].num_rows) % 2 == 0}
    return gp.select(graph, keep, BUDGET)


ONE_INPUT = {
    "pad": lambda graph: gp.pad(graph, BUDGET),
    "batch": lambda graph: gp.batch([graph]),
    "batch into a budget": lambda graph: gp.batch([graph], BUDGET),
    "select": keep_papers,
    "add_reverse_edges": lambda graph: gp.add_reverse_edges(graph, "writes", as_set="written"),
}
ONE_HOST_INPUT = {
    "unpad": gp.unpad,
    "unbatch": gp.unbatch,
    "validate": gp.validate,
    "Dataset": gp.Dataset,
    "from_graphs": lambda graph: gp.Dataset.from_graphs([graph]),
    "pack": lambda graph: list(gp.pack([graph], BUDGET)),
}


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("name", ONE_INPUT | ONE_HOST_INPUT)
def test_a_call_converts_its_input_to_columns_once(name, is_padded):
    graph = padded() if is_padded else version_1_dataset()[0]
    call = (ONE_INPUT | ONE_HOST_INPUT)[name]
    assert conversions(lambda: call(graph)) == 1


def test_traced_inputs_are_converted_once_each():
    small = gp.Budget(2, nodes=4, edges=3)
    graphs = [sized(3, 2), gp.pad(sized(2, 1), small), sized(1)]
    large = gp.Budget(5, nodes=12, edges=8)
    assert conversions(lambda: jax.eval_shape(lambda gs: gp.batch(gs, large), graphs)) == 3
    assert conversions(lambda: jax.eval_shape(lambda g: gp.pad(g, large), graphs[1])) == 1
