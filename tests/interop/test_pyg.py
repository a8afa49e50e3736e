import doctest
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp
from graphpad.interop import from_pyg, to_pyg
from graphpad.interop._pyg import private

from helpers import ROOT, assert_same, sized

REASON = "PyTorch Geometric is not installed; make test-pyg runs these"
torch = pytest.importorskip("torch", reason=REASON)
pyg = pytest.importorskip("torch_geometric.data", reason=REASON)
transforms = pytest.importorskip("torch_geometric.transforms", reason=REASON)


def molecule(nodes, edges):
    rng = torch.Generator().manual_seed(nodes)
    return pyg.Data(
        x=torch.rand(nodes, 3, generator=rng).bfloat16(),
        edge_index=torch.randint(nodes, (2, edges), generator=rng),
        edge_attr=torch.arange(edges),
        y=torch.tensor([[1.0, nodes]]),
    )


def test_batches_agree_with_pygs_own():
    items = [molecule(3, 3), molecule(1, 0), molecule(1, 1), molecule(4, 2)]
    theirs, ours = pyg.Batch.from_data_list(items), gp.batch(map(from_pyg, items))
    assert [ours.senders.tolist(), ours.receivers.tolist()] == theirs.edge_index.tolist()
    assert gp.graph_ids(ours, "nodes").tolist() == theirs.batch.tolist()
    assert ours.nodes["x"].dtype == jnp.bfloat16
    assert_same(from_pyg(theirs), ours)
    back = to_pyg(gp.pad(ours, gp.Budget(6, nodes=12, edges=9)))
    for key in ("x", "edge_index", "edge_attr", "y", "batch"):
        assert back[key].dtype == theirs[key].dtype
        assert torch.equal(back[key], theirs[key])


def test_heterogeneous_graphs():
    data = pyg.HeteroData()
    data["paper"].x, data["author"].num_nodes, data.y = torch.ones(2, 4), 3, torch.tensor([7])
    data["author", "writes", "paper"].edge_index = torch.tensor([[2, 0], [1, 1]])
    data["author", "writes", "paper"].year = torch.tensor([1999, 2001])
    graph = from_pyg(data)
    assert graph.globals["y"].tolist() == [7]
    theirs = pyg.Batch.from_data_list([data, data])
    writes = gp.batch([graph, graph]).sets["author__writes__paper"]
    assert [writes.senders.values.tolist(), writes.receivers.values.tolist()] == theirs[
        "writes"
    ].edge_index.tolist()
    assert to_pyg(graph).validate()
    assert to_pyg(graph).edge_types == data.edge_types
    assert_same(from_pyg(to_pyg(graph)), graph)
    assert_same(from_pyg(theirs), gp.batch([graph, graph]))


def test_lone_arrays_get_pygs_names():
    graph = sized(3, 2)
    data = to_pyg(graph)
    assert_same(
        [data.x.numpy(), data.edge_attr.numpy(), data.y.numpy()],
        [graph.nodes, graph.edges, graph.globals],
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("charge", np.zeros(3), "both the nodes and the edges"),
        ("smiles", "CC", "not a dense tensor"),
        ("root_index", np.zeros(1, int), "shifts"),
    ],
)
def test_nothing_is_guessed_or_dropped_silently(key, value, message):
    data = molecule(3, 3)
    data[key] = value
    with pytest.raises(ValueError, match=message):
        from_pyg(data)
    assert_same(from_pyg(data, owners={key: None}), from_pyg(molecule(3, 3)))


def batch_of(*items):
    return pyg.Batch.from_data_list(list(items))


def with_attributes(data, **attributes):
    for name, value in attributes.items():
        data[name] = value
    return data


class Stored(pyg.InMemoryDataset):
    def __init__(self, items, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(items)


# Each takes a list of objects to a graph.
WAYS = {
    "batch": lambda items, **options: from_pyg(batch_of(*items), **options),
    "list": lambda items, **options: from_pyg(items, **options).graph,
    "stored": lambda items, **options: from_pyg(Stored(items), **options).graph,
}
every_way = pytest.mark.parametrize("convert", WAYS.values(), ids=WAYS)


def test_pyg_still_has_the_private_attributes_that_are_read():
    items = [pyg.Data(num_nodes=n, edge_index=torch.tensor([[0], [1]])) for n in (2, 3)]
    batch = batch_of(*items)
    assert private.collated_graphs(batch) == 2
    assert private.collated_slices(batch)["edge_index"].tolist() == [0, 1, 2]
    assert private.collated_increments(batch)["edge_index"].tolist() == [0, 2]
    storage = private.dataset_storage(Stored(items))
    assert private.collated_node_counts(storage.stores[0]) == [2, 3]
    assert private.type_of_store(library()["writes"]) == ("author", "writes", "paper")


def test_a_batch_has_the_attributes_that_were_set_later():
    batch = batch_of(molecule(3, 1), molecule(2, 3))
    batch.degree, batch.cost, batch.rank = torch.arange(5), torch.arange(4), torch.tensor([8, 9])
    batch.y, batch.epoch, batch.root_index = torch.ones(5), 3, torch.tensor([2, 4])
    del batch.edge_attr
    graph = from_pyg(batch)
    assert (list(graph.nodes), list(graph.edges)) == (["degree", "x", "y"], ["cost"])
    last = gp.unbatch(graph)[1]
    assert last.nodes["degree"].tolist() == [3, 4]
    assert_same(
        last.globals,
        {"epoch": np.array([3]), "rank": np.array([9]), "root_index": gp.Index([1], "nodes")},
    )


def test_doubt_about_a_later_attribute_is_refused():
    batch = batch_of(molecule(3, 1), molecule(2, 4))
    batch.charge = torch.arange(5)
    with pytest.raises(ValueError, match='5 in "nodes", 5 in "edges".*owners='):
        from_pyg(batch)
    assert gp.unbatch(from_pyg(batch, owners={"charge": "edges"}))[0].edges["charge"].size == 1
    batch.charge = torch.arange(6)
    with pytest.raises(ValueError, match="'charge' has 6 rows.*owners="):
        from_pyg(batch)
    assert from_pyg(batch, owners={"charge": "globals"}).globals["charge"].shape == (2, 3)


def test_features_that_a_transform_left_behind_are_refused():
    items = [with_attributes(molecule(nodes, 2), cost=torch.ones(2)) for nodes in (3, 4)]
    batch = transforms.AddSelfLoops()(batch_of(*items))
    with pytest.raises(ValueError, match="""'edge_attr' has 4 rows, and "edges" has 11"""):
        from_pyg(batch)
    with pytest.raises(ValueError, match="'cost' has the 4 rows.*has changed, and has 11"):
        from_pyg(batch, owners={"edge_attr": None})
    assert from_pyg(batch, owners={"edge_attr": None, "cost": None}).n_edge.tolist() == [5, 6]


def test_an_edge_between_two_graphs_is_refused():
    batch = batch_of(molecule(3, 1), molecule(2, 1))
    batch.edge_index = torch.tensor([[0, 1], [1, 4]])
    with pytest.raises(ValueError, match="entry 1 of 'edge_index' joins the graphs 0 and 1"):
        from_pyg(batch)


@every_way
def test_an_owner_is_one_decision_for_all_graphs(convert):
    atoms = [with_attributes(molecule(n, 0), forces=torch.ones(n, 3)) for n in (2, 1)]
    assert convert(atoms).nodes["forces"].shape == (3, 3)
    tasks = [with_attributes(molecule(n, 1), y=torch.arange(3.0) + n) for n in (3, 4, 6)]
    assert convert(tasks).globals["y"].tolist() == [[3, 4, 5], [4, 5, 6], [6, 7, 8]]
    rings = [with_attributes(molecule(n, n), charge=torch.ones(n)) for n in (3, 4)]
    with pytest.raises(ValueError, match="both the nodes and the edges.*owners="):
        convert(rings)
    assert "charge" in convert(rings, owners={"charge": "edges"}).edges


@every_way
@pytest.mark.parametrize(
    ("key", "value"), [("y", torch.arange(3.0)), ("y", torch.arange(3)), ("dipole", torch.ones(3))]
)
def test_values_as_many_as_the_nodes_of_every_graph_are_in_doubt(convert, key, value):
    items = [with_attributes(molecule(3, 1), **{key: value})] * 2
    with pytest.raises(ValueError, match="3 values in every graph.*owners="):
        convert(items)
    assert convert(items, owners={key: "globals"}).globals[key].shape == (2, 3)
    assert convert(items, owners={key: "nodes"}).nodes[key].shape == (6,)


def test_the_targets_of_a_lone_graph_are_in_doubt_only_if_they_are_a_few_floats():
    with pytest.raises(ValueError, match="3 values in every graph.*owners="):
        from_pyg(with_attributes(molecule(3, 1), y=torch.arange(3.0)))
    for y in (torch.arange(3), torch.arange(50.0)):
        assert from_pyg(with_attributes(molecule(len(y), 1), y=y)).nodes["y"].shape == y.shape


def test_a_random_transform_is_not_frozen_silently():
    clouds = Stored([pyg.Data(pos=torch.ones(n, 3)) for n in (2, 4)], transforms.RandomFlip(0))
    with pytest.raises(ValueError, match=r"transform is random.*list\(dataset\)"):
        from_pyg(clouds)
    assert from_pyg(list(clouds)).sizes["nodes"].tolist() == [2, 4]


@every_way
def test_a_length_that_fits_nothing_is_ragged_on_request(convert):
    items = [with_attributes(molecule(3, 1), peaks=torch.arange(count)) for count in (3, 2)]
    with pytest.raises(ValueError, match="2 in graph 1, which has 3 nodes.*owners="):
        convert(items)
    peaks = convert(items, owners={"peaks": "globals"}).globals["peaks"]
    assert peaks.to_list() == [[0, 1, 2], [0, 1]]


@every_way
@pytest.mark.parametrize("owners", [{}, {"root_index": "globals"}])
@pytest.mark.parametrize("root", [torch.tensor([1]), torch.tensor(1), 1])
def test_what_pyg_shifts_is_an_index(convert, owners, root):
    items = [with_attributes(molecule(nodes, 1), root_index=root) for nodes in (3, 2)]
    assert_same(convert(items, owners=owners).globals["root_index"], gp.Index([1, 4], "nodes"))
    singles = gp.batch([from_pyg(item, owners=owners) for item in items])
    assert singles.globals["root_index"].values.tolist() == [1, 4]


@every_way
def test_numbers_that_only_have_the_name_of_indices(convert):
    numbers = {"atom_index": torch.tensor([5, 6]), "batch_id": torch.tensor([4])}
    items = [with_attributes(molecule(2, 1), **numbers)] * 2
    with pytest.raises(ValueError, match='holds 5 in graph 0, where "nodes" has 2 rows.*owners='):
        convert(items)
    graph = convert(items, owners={"atom_index": "nodes"})
    assert graph.nodes["atom_index"].tolist() == [5, 6, 5, 6]
    assert graph.globals["batch_id"].tolist() == [4, 4]


@every_way
def test_faces_become_a_set(convert):
    face = torch.tensor([[0, 1], [1, 2], [2, 3]])
    mesh = pyg.Data(pos=torch.zeros(4, 3), face=face, face_area=torch.ones(2))
    features = convert([mesh, mesh]).sets["face"].features
    assert features["face"].values.T.tolist() == batch_of(mesh, mesh).face.tolist()
    assert features["face_area"].shape == (4,)


class Bipartite(pyg.Data):
    def __inc__(self, key, value, *args, **kwargs):
        if key == "edge_index":
            return torch.tensor([[len(self.x)], [len(self.x_t)]])
        return len(self.x_t) if key == "cluster" else super().__inc__(key, value, *args, **kwargs)


@every_way
def test_increments_that_are_no_size_of_a_set_are_refused(convert):
    # The totals are equal, so only each graph's own increments show the difference.
    sizes = [(2, 3), (3, 2)]
    items = [Bipartite(x=torch.ones(n), x_t=torch.ones(m)) for n, m in sizes]
    edge, cluster = torch.tensor([[0], [1]]), torch.tensor([0])
    with pytest.raises(ValueError, match="__inc__ does not shift 'edge_index'.*HeteroData"):
        convert([with_attributes(x.clone(), edge_index=edge) for x in items], owners={"x_t": None})
    with pytest.raises(ValueError, match="__inc__ shifts 'cluster' by something other"):
        convert([with_attributes(x.clone(), cluster=cluster) for x in items], owners={"x_t": None})


class Shifting(pyg.Data):
    def __inc__(self, key, value, *args, **kwargs):
        return torch.tensor([[len(self.x)], [0]]) if key == "edge_index" else 0


class Unshifting(pyg.Data):
    def __inc__(self, key, value, *args, **kwargs):
        return 0


@every_way
def test_the_ends_of_edges_are_shifted_alike(convert):
    attributes = {"x": torch.ones(2), "edge_index": torch.tensor([[0], [1]])}
    assert convert([Unshifting(**attributes)] * 2).receivers.tolist() == [1, 3]
    with pytest.raises(ValueError, match="__inc__ does not shift 'edge_index'"):
        convert([Shifting(**attributes)] * 2)


@pytest.mark.parametrize("node", [-1, 2, 2**32])
def test_an_edge_to_no_node_is_refused(node):
    data = pyg.Data(x=torch.ones(2), edge_index=torch.tensor([[0], [node]]))
    for given in (data, batch_of(data)):
        with pytest.raises(ValueError, match=f'holds {node} in graph 0, where "nodes" has 2'):
            from_pyg(given)


def library():
    data = pyg.HeteroData()
    data["paper"].x, data["author"].x = torch.ones(6, 2), torch.ones(5, 1)
    pairs = torch.tensor([[0, 0, 1, 1, 2, 2, 3, 3, 4, 4], [0, 1, 1, 2, 2, 3, 3, 4, 4, 5]])
    data["author", "writes", "paper"].edge_index = pairs
    data["paper", "rev_writes", "author"].edge_index = pairs.flip(0)
    return data


@every_way
def test_owners_are_honoured_among_types(convert):
    data = library()
    data["paper"].y, data["author"].y, data.age = torch.ones(6), torch.ones(1), torch.arange(5)
    with pytest.raises(ValueError, match="'author/y' has.*owners="):
        convert([data, data])
    graph = convert([data, data], owners={"author/y": "globals", "age": "author", "paper/x": None})
    assert (list(graph.globals), list(graph.sets["paper"].features)) == (["y"], ["y"])
    assert graph.sets["author"].features["age"].tolist() == [*range(5), *range(5)]
    assert list(convert([data, data], owners={"y": "globals"}).globals) == [
        "age",
        "author/y",
        "paper/y",
    ]
    with pytest.raises(ValueError, match=r"owners\['age'\] must be one of \['paper', 'author'"):
        convert([data, data], owners={"y": None, "age": "nodes"})


def test_a_type_that_some_graphs_lack_is_empty_there():
    papers = pyg.HeteroData()
    papers["paper"].x = torch.ones(2, 2)
    data = from_pyg([library(), papers, library()])
    assert data.sizes["author"].tolist() == [5, 0, 5]
    assert data.sizes["author__writes__paper"].tolist() == [10, 0, 10]
    with pytest.raises(ValueError, match="only 2 of the 3 graphs.*list of graphs"):
        from_pyg(batch_of(library(), papers, library()))


def test_a_data_with_a_batch_vector_is_several_graphs():
    data = pyg.Data(x=torch.arange(3), edge_index=torch.tensor([[2], [1]]), y=torch.tensor([7, 8]))
    data.batch = torch.tensor([0, 1, 1])
    graph = from_pyg(data)
    assert (graph.n_node.tolist(), graph.n_edge.tolist()) == ([1, 2], [0, 1])
    assert (list(graph.nodes), graph.globals["y"].tolist()) == (["x"], [7, 8])
    assert len(from_pyg([data, data])) == 4
    assert from_pyg(data, owners={"batch": "nodes"}).nodes["batch"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("options", [{}, {"add_negative_train_samples": False}])
def test_link_splits_convert(options):
    ring = torch.stack([torch.arange(20), torch.arange(1, 21) % 20])
    data = pyg.Data(x=torch.arange(20), edge_index=ring)
    for part in transforms.RandomLinkSplit(**options)(data):
        graph = from_pyg(part)
        twice = gp.batch([graph, graph])
        found = gp.gather(twice, "edge_label_index", np.arange(40), at="receivers")
        assert found.tolist() == batch_of(part, part).edge_label_index[1].tolist()
        labels = graph.sets["edge_label_index"].features["edge_label"]
        assert (labels.tolist(), graph.edges) == (part.edge_label.tolist(), None)
        assert torch.equal(to_pyg(graph).edge_label_index, part.edge_label_index)
        assert_same(from_pyg(to_pyg(twice)), twice)


def test_link_splits_of_typed_edges_convert():
    kind, reverse = library().edge_types
    split = transforms.RandomLinkSplit(edge_types=kind, rev_edge_types=reverse, split_labels=True)
    for part in split(library()):
        graph = from_pyg(part)
        for sign in ("pos", "neg"):
            links = graph.sets[f"author__writes__paper__{sign}_edge_label_index"]
            assert (links.senders.into, links.receivers.into) == ("author", "paper")
            pairs = [links.senders.values.tolist(), links.receivers.values.tolist()]
            assert pairs == part[kind][f"{sign}_edge_label_index"].tolist()
            assert list(links.features) == [f"{sign}_edge_label"]


def named(count):
    return [with_attributes(molecule(n + 2, n), smiles="C" * n) for n in range(count)]


def test_strings_go_to_the_info_of_a_dataset():
    items = named(3)
    loader = pytest.importorskip("torch_geometric.loader").DataLoader(items, 2)
    for source in (items, Stored(items), loader):
        assert from_pyg(source).info["smiles"].tolist() == ["", "C", "CC"]
    assert from_pyg([molecule(1, 0), items[2]]).info["smiles"].tolist() == ["", "CC"]
    with pytest.raises(ValueError, match=r"only a dataset keeps strings.*from_pyg\(\[data\]\)"):
        from_pyg(batch_of(*items))


def test_a_stored_dataset_is_read_by_column_and_copied(monkeypatch):
    stored = Stored(named(6))
    parts = [stored, stored.shuffle(), stored[1::2], stored[[4, -1, 4]], stored.shuffle()[:1]]
    expected = [from_pyg(list(part)) for part in parts]
    monkeypatch.setattr(pyg.InMemoryDataset, "get", None)
    found = [from_pyg(part) for part in parts]
    stored.x.zero_()
    stored.edge_attr.zero_()
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours.graph, theirs.graph)
        assert ours.info["smiles"].tolist() == theirs.info["smiles"].tolist()


def test_a_datasets_transform_and_its_own_get_are_run():
    class Doubled(Stored):
        def get(self, index):
            data = super().get(index)
            return with_attributes(data, y=2 * data.y)

    items = [molecule(2, 1), molecule(3, 1)]
    assert from_pyg(Stored(items, transforms.AddSelfLoops("edge_attr"))).sizes["edges"][1] == 4
    assert from_pyg(Doubled(items)).graph.globals["y"].tolist() == [[2, 4], [2, 6]]


def test_the_graphs_of_a_list_get_one_schema():
    lone = pyg.Data(x=torch.ones(1, 3).bfloat16(), y=torch.tensor([[3, 4]]))
    data = from_pyg([lone, molecule(2, 2)])
    assert_same(data[0].edges, {"edge_attr": np.zeros(0, np.int64)})
    assert data.graph.globals["y"].tolist() == [[3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": None}, "graph 1 lacks 'y'"),
        ({"edge_attr": None}, "graph 1 lacks 'edge_attr'"),
        ({"y": "high"}, "'y' is a string in graph 1"),
        ({"x": torch.ones(2, 4)}, r"'x' has rows of float32\[4\] in graph 1"),
        ({"edge_attr": torch.ones(3)}, """3 rows in graph 1, where "edges" has 1"""),
        ({"edge_index": torch.tensor([[0], [2]])}, "graph 1.*inside its own graph"),
        ({"parts": [torch.ones(1)]}, "graph 1: 'parts' is not a dense tensor"),
        ({"adj": torch.eye(2).to_sparse()}, "graph 1: 'adj' is not a dense tensor"),
    ],
)
def test_a_fault_in_a_list_names_its_graph(changes, message):
    with pytest.raises(ValueError, match=message):
        from_pyg([molecule(2, 1), with_attributes(molecule(2, 1), **changes)])


@pytest.mark.parametrize("given", [3, "folder", [3], [molecule(1, 0), library()]])
def test_what_is_no_graph_of_one_kind_is_refused(given):
    with pytest.raises(TypeError, match="HeteroData"):
        from_pyg(given)


def test_pygs_index_tensors_and_numpy_arrays_convert():
    wrapped = molecule(3, 2)
    wrapped.edge_index = pytest.importorskip("torch_geometric").EdgeIndex(wrapped.edge_index)
    wrapped.edge_attr = wrapped.edge_attr.numpy()
    for convert in WAYS.values():
        assert_same(convert([wrapped] * 2), convert([molecule(3, 2)] * 2))


def test_plain_features_are_not_shifted_whatever_their_names():
    nodes = {"atom_index": [5, 6], "face": [[0, 1], [1, 0]], "batch_id": [1, 1]}
    graph = gp.Graph.from_edges([0], [1], 2, nodes=nodes)
    single = pickle.loads(pickle.dumps(to_pyg(graph)))
    assert b"graphpad.interop._" not in pickle.dumps(single)
    twice = gp.batch([graph, graph])
    for batch in (to_pyg(twice), batch_of(single, single), batch_of(*to_pyg(twice).to_data_list())):
        assert batch.edge_index.tolist() == [[0, 2], [1, 3]]
        assert {key: batch[key].tolist() for key in nodes} == {k: 2 * v for k, v in nodes.items()}
        assert_same(from_pyg(batch), twice)
    assert type(to_pyg(sized(2, 1))) is pyg.Data


def test_plain_features_of_typed_edges_are_not_shifted():
    ends = gp.Index([0, 0], "a"), gp.Index([0, 1], "b")
    edges = gp.EdgeSet(2, *ends, {"bond_index": [5, 6]})
    twice = gp.batch([gp.Graph({"a": gp.NodeSet(1), "b": gp.NodeSet(2), "a__to__b": edges})] * 2)
    assert to_pyg(twice)["to"].bond_index.tolist() == [5, 6, 5, 6]
    assert_same(from_pyg(to_pyg(twice)), twice)


def test_names_that_clash_get_a_prefix():
    nodes = {"label": [1, 2], "batch": [7, 7], "_hidden": [3, 4]}
    graph = gp.Graph.from_edges(
        [0], [1], 2, nodes=nodes, edges={"label": [3]}, globals={"label": [4]}
    )
    batch = to_pyg(gp.batch([graph, graph]))
    assert (batch.edge_label.tolist(), batch.graph_label.tolist()) == ([3, 3], [4, 4])
    assert (batch.node_label.tolist(), batch.node_batch.tolist()) == ([1, 2, 1, 2], [7] * 4)
    assert (batch.batch.tolist(), batch["_hidden"].tolist()) == ([0, 0, 1, 1], [3, 4, 3, 4])
    with pytest.raises(ValueError, match="'node_label' is in use too"):
        to_pyg(graph.add_features("nodes", {"node_label": [0, 0]}))


def test_mutag_goes_there_and_back(data_dir):
    data = gp.io.read_tu(data_dir / "tu/MUTAG.zip")
    back = from_pyg(to_pyg(graph) for graph in data).graph
    assert_same(jax.tree.leaves(back), jax.tree.leaves(data.graph))


def test_the_benchmark_runs():
    from benchmarks import converters

    data = gp.Dataset.from_graphs(sized(3, 2, seed).replace(nodes=[1, 2, 3]) for seed in range(10))
    objects = converters.pyg_objects(data)
    assert converters.stored("few", data, objects, 1)["figures"][0]["least"] == 1
    assert len(converters.listed("few", from_pyg, objects, 1)["seconds"]) == 2


@pytest.mark.parametrize("function", [from_pyg, to_pyg])
def test_the_docstrings_examples_run(function):
    text = function.__doc__.replace("# doctest: +SKIP", "")
    examples = doctest.DocTestParser().get_doctest(text, {"gp": gp}, function.__name__, None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 0
    assert results.failed == 0


def test_the_manuals_examples_run(tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```py\n(.*?)```", (ROOT / "docs/converters.md").read_text(), re.S):
        exec(block, names)
    assert "gp" in names


def test_a_dataset_in_the_wrong_place_is_told_where_to_go():
    graph = sized(2, 1)
    with pytest.raises(TypeError, match="to_pyg needs a Graph, got Dataset"):
        to_pyg(gp.Dataset(graph))
    with pytest.raises(TypeError, match="from_pyg"):
        gp.find_budget([to_pyg(gp.Graph.from_edges([0], [1], 2))], 2)
