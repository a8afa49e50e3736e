"""What would be wrong on a part raises, and so does what cannot be cut."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphpad as gp

import parted

GRAPH = gp.add_reverse_index(parted.crystal(0))
PARTS = gp.partition(GRAPH, 2)
BUDGET = gp.Budget(3, nodes=99, edges=999)


def inside(function):
    return jax.eval_shape(jax.vmap(function, axis_name="parts"), PARTS)


@pytest.mark.parametrize(
    "use",
    [
        lambda p: p.nodes["x"][p.senders],
        lambda p: p.nodes["x"][p.sets["edges"].senders.values],
        lambda p: p.edges["x"][p.edges["reverse"].values],
        lambda p: jax.ops.segment_sum(p.edges["x"], p.senders, 9),
        lambda p: p.senders == p.receivers,
        lambda p: p.receivers == p.senders,
        lambda p: np.asarray(p.senders),
        lambda p: p.senders[0],
    ],
)
def test_indices_into_other_parts_cannot_be_read(use):
    with pytest.raises((TypeError, IndexError), match="point into other parts.*gp.gather"):
        inside(use)
    with pytest.raises((TypeError, IndexError), match="point into other parts.*gp.gather"):
        use(gp.unstack(PARTS)[0])


def test_nor_can_they_be_passed_to_jax():
    with pytest.raises(TypeError, match="RemoteIndices"):
        inside(lambda part: jnp.take(part.nodes["x"], part.senders, axis=0))


@pytest.mark.parametrize(
    "use",
    [
        lambda p: gp.gather(p, "edges", p.nodes["x"]),
        lambda p: gp.aggregate(p, "edges", p.edges["x"]),
        lambda p: gp.propagate(p, "edges", p.nodes["x"]),
        lambda p: gp.pool(p, "nodes", p.nodes["x"]),
        lambda p: gp.softmax(p, "nodes", p.nodes["x"]),
        lambda p: gp.broadcast(p, "nodes", p.globals["x"]),
        gp.edge_vectors,
    ],
)
def test_operations_need_the_mapped_axis(use):
    for outside in (
        use,
        jax.vmap(use),
        jax.vmap(use, axis_name="other"),
        lambda p: use(gp.unstack(p)[0]),
    ):
        with pytest.raises(ValueError, match="needs all 2 parts.*axis_name='parts'"):
            outside(PARTS)
    with pytest.raises(ValueError, match="has 2 places, with 2 of these shards"):
        inside(lambda _: use(PARTS))
    with pytest.raises(ValueError, match="has 1 places"):
        jax.vmap(use, axis_name="parts")(jax.tree.map(lambda x: x[:1], PARTS))


@pytest.mark.parametrize(
    "use",
    [
        *(gp.add_self_loops, gp.add_reverse_edges, gp.add_triplets, gp.coalesce, gp.sort_edges),
        *(gp.unpad, gp.unbatch, gp.validate, gp.Dataset, gp.interop.to_jraph),
        *(gp.interop.to_networkx, gp.interop.to_ase, gp.interop.to_adjacency),
        lambda p: gp.pad(p, BUDGET),
        lambda p: gp.batch([p, p]),
        lambda p: gp.stack([p, p]),
        lambda p: list(gp.pack([p], BUDGET)),
        lambda p: gp.Dataset.from_graphs([p]),
        lambda p: gp.select(p, {"nodes": gp.mask(p, "nodes")}),
        lambda p: gp.to_dense(p, "nodes", p.nodes["x"], 9),
        lambda p: gp.radius_graph(p, 1.0),
        lambda p: gp.VerletList(p, 1.0),
        lambda p: gp.NodeSampler(p, [0], [1], 1),
        lambda p: gp.split_edges(p, {"test": 0.5}),
        lambda p: gp.partition(p, 2),
    ],
)
def test_other_functions_need_a_whole_graph(use):
    with pytest.raises(TypeError, match="needs a whole graph.*before gp.partition"):
        use(gp.unstack(PARTS)[0])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p.replace(senders=p.receivers), "cannot be replaced"),
        (lambda p: p.add_features("edges", {"to": gp.Index(p.receivers, "nodes")}), "no plain"),
        (lambda p: p.replace(sets={**p.sets, "new": gp.NodeSet(1)}), "no set 'new'"),
        (lambda p: gp.Graph({"nodes": p.sets["nodes"]}), "only one part"),
        (lambda p: p.replace(nodes=jnp.zeros(14)), "has 14 rows"),
        (lambda p: (p.globals.pop("x"), p.replace()), "changed in place"),
        (
            lambda p: p.replace(
                sets={**p.sets, "edges": p.sets["edges"].replace(senders=p.sets["edges"].receivers)}
            ),
            "only the features",
        ),
    ],
)
def test_only_features_can_change(edit, message):
    with pytest.raises((TypeError, ValueError), match=message):
        inside(edit)


def test_an_index_among_the_features_survives_new_ones():
    def function(graph):
        graph = graph.add_features("edges", {"vector": gp.edge_vectors(graph)})
        return gp.gather(graph, "edges", graph.edges["vector"], at="reverse")

    found = gp.unpartition(PARTS, "edges", jax.jit(jax.vmap(function, axis_name="parts"))(PARTS))
    np.testing.assert_allclose(found, -gp.edge_vectors(GRAPH), atol=1e-6)


LOOP = gp.EdgeSet(1, gp.Index([0], "edges"), gp.Index([0], "edges"))


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (GRAPH, {"by": np.zeros(13, int)}, 'by has 13 rows for "nodes", which has 14'),
        (GRAPH, {"by": np.zeros((13, 3))}, 'by has 13 rows for "nodes", which has 14'),
        (GRAPH, {"by": np.arange(14)}, 'by has 2 for row 2 of "nodes", and the parts are 0 to 1'),
        (GRAPH, {"by": -np.ones(14, int)}, "by has -1 for row 0"),
        (GRAPH, {"by": np.zeros(14)}, "cast part numbers to integers"),
        (GRAPH, {"by": np.full((14, 2), np.nan)}, "positions must be finite"),
        (GRAPH, {"by": "positions"}, "or \"metis\", got 'positions'"),
        (GRAPH, {"axis_name": None}, "axis_name must be a string"),
        (GRAPH, {"count": 0}, "count must be at least 1"),
        (
            parted.typed(0),
            {"by": np.zeros(17, int)},
            "dict with an array for each of the node sets",
        ),
        (gp.pad(GRAPH, BUDGET), {}, "takes an unpadded graph"),
        (gp.batch([GRAPH, GRAPH]), {}, "a batch of 2"),
        (gp.Dataset(gp.batch([GRAPH, GRAPH])), {}, "a batch of 2"),
        (gp.stack([GRAPH, GRAPH]), {}, "does not take a stacked graph"),
        (gp.Graph.from_edges([0], [5], 2), {}, "holds the index 5"),
        (gp.Graph({"edges": LOOP}), {}, "never lead to a node set"),
        (GRAPH.replace(globals=gp.Index([0], "nodes")), {}, '"globals" points at a row'),
        (GRAPH.replace(nodes=gp.Ragged.from_list([[1]] * 14)), {}, '"nodes" is ragged'),
        (GRAPH.replace(nodes=gp.Coo([[0, 0]], [1], [14, 2])), {}, '"nodes" is sparse'),
    ],
)
def test_what_cannot_be_cut(graph, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gp.partition(graph, **{"count": 2, **options})


def test_metis_is_an_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[metis\]"'):
        gp.partition(GRAPH, 2, by="metis")


def test_unpartition_needs_all_parts_and_all_their_rows():
    with pytest.raises(
        ValueError, match=r"needs values of shape \[2, \d+, \.\.\.\].*float32\[14,3\]"
    ):
        gp.unpartition(PARTS, "nodes", GRAPH.nodes["x"])
    for graph in (GRAPH, gp.unstack(PARTS)[0]):
        with pytest.raises(TypeError, match="needs all the parts"):
            gp.unpartition(graph, "nodes", PARTS.nodes)
