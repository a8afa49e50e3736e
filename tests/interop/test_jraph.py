import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest

import graphpad as gp
from graphpad.interop import from_jraph, to_jraph

from helpers import assert_same, is_numpy, sized

GRAPHS = [sized(3, 4), sized(2, 1), sized(0)]
BUDGETS = [
    gp.Budget(6, nodes=9, edges=8),
    gp.Budget(3, nodes=5, edges=5),
    gp.Budget(5, nodes=5, edges=5),
]


@pytest.mark.parametrize("run", [to_jraph, jax.jit(to_jraph)])
@pytest.mark.parametrize(
    ("count", "budget"),
    [
        *((3, budget) for budget in BUDGETS),
        (2, gp.Budget(5, nodes=12, edges=9, min_per_graph={"nodes": 2})),
        (0, BUDGETS[0]),
    ],
)
def test_jraphs_own_masks_read_the_padding(lenient, run, count, budget):
    real = gp.Dataset.from_graphs(GRAPHS).subset(range(count)).graph
    converted = run(gp.pad(real, budget))
    masks = jraph.get_graph_padding_mask, jraph.get_node_padding_mask, jraph.get_edge_padding_mask
    assert [int(mask(converted).sum()) for mask in masks] == [
        count,
        len(real.nodes),
        len(real.edges),
    ]
    for back in (
        from_jraph(converted, padded=True),
        jax.jit(lambda g: from_jraph(g, padded=True))(converted),
    ):
        gp.validate(back)
        assert_same(gp.unpad(back), real)


def test_a_jraph_model_runs_unchanged(lenient):
    def update(*parts):
        return jnp.tanh(
            sum(part.reshape(len(part), -1).sum(axis=1, keepdims=True) for part in parts) / 9
        )

    model = jax.jit(jraph.GraphNetwork(update, update, update))
    expected = model(jraph.batch_np([to_jraph(graph) for graph in GRAPHS]))
    (batch,) = gp.Loader(gp.Dataset.from_graphs(GRAPHS), BUDGETS[0])
    found = jraph.unpad_with_graphs(jax.jit(lambda g: model(to_jraph(g)))(batch))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), found, expected)


def test_from_jraph_is_told_about_padding():
    padded = jraph.pad_with_graphs(jraph.batch_np([to_jraph(g) for g in GRAPHS]), 9, 8, 6)
    assert_same(gp.unbatch(from_jraph(padded, padded=True)), GRAPHS)
    assert len(gp.unbatch(from_jraph(padded, padded=False))) == 6
    with pytest.raises(TypeError, match="padded"):
        from_jraph(padded)
    with pytest.raises(ValueError, match="not padded by jraph"):
        from_jraph(to_jraph(sized(0)), padded=True)


def test_stacked_graphs_stay_stacked():
    converted = to_jraph(gp.stack([gp.pad(graph, BUDGETS[0]) for graph in GRAPHS]))
    assert is_numpy(converted)
    assert_same(gp.unbatch(from_jraph(converted, padded=True)), GRAPHS)


def test_what_jraph_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="just the sets"):
        to_jraph(gp.Graph({"paper": gp.NodeSet(1)}))
    with pytest.raises(ValueError, match='index feature "globals"'):
        to_jraph(sized(1).replace(globals=gp.Index([0], "nodes")))
