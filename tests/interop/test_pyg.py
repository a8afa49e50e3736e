import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp
from graphpad.interop import from_pyg, to_pyg

from helpers import assert_same, sized

REASON = "PyTorch Geometric is not installed; make test-pyg runs these"
torch = pytest.importorskip("torch", reason=REASON)
pyg = pytest.importorskip("torch_geometric.data", reason=REASON)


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
