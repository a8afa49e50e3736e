import jax
import numpy as np

import graphpad as gp

from atoms import lennard_jones, one_atom
from samples import random_graph


def assert_scopes(operations, argument):
    for name, operation in operations.items():
        equations = jax.make_jaxpr(operation)(argument).eqns
        scopes = {str(equation.source_info.name_stack).split("/")[0] for equation in equations}
        assert name in scopes


def test_each_operation_has_its_name_in_a_compiled_program():
    graph = random_graph(9, 30).replace(nodes=np.ones((9, 3), np.float32))
    sampler = gp.NodeSampler(graph, None, [2], 2)
    batch = gp.Loader(sampler, sampler.budget()).example()
    operations = {
        "check": lambda b: gp.fits(b, gp.Budget(2, {"nodes": 3, "edges": 2, "seeds": 2})),
        "layers": lambda b: gp.layers(b, 1)[0].senders,
        "trim": lambda b: gp.trim(gp.layers(b, 1)[0], "nodes", b.nodes),
        "propagate": lambda b: gp.propagate(b, "edges", b.nodes),
        "gather": lambda b: gp.gather(b, "edges", b.nodes),
        "aggregate": lambda b: gp.aggregate(b, "edges", b.edges),
        "pool": lambda b: gp.pool(b, "nodes", b.nodes),
        "broadcast": lambda b: gp.broadcast(b, "nodes", b.n_node),
        "softmax": lambda b: gp.softmax(b, "nodes", b.nodes),
        "masked_mean": lambda b: gp.masked_mean(b.edges, b.edges > 0),
        "mask": gp.mask,
        "graph_ids": lambda b: gp.graph_ids(b, "nodes"),
        "to_dense": lambda b: gp.to_dense(b, "nodes", b.nodes, 6),
        "edge_vectors": lambda b: gp.edge_vectors(b, b.nodes),
        "select": lambda b: gp.select(b, {"edges": b.edges > 3}),
        "pad": lambda b: gp.pad(b, sampler.budget().with_headroom(1)),
        "add_reverse_edges": gp.add_reverse_edges,
    }
    for name, operation in operations.items():
        text = jax.jit(lambda b, f=operation: f(b)).lower(batch).as_text(debug_info=True)
        assert f"jit(<lambda>)/{name}/" in text, name


def test_so_have_dense_views_branches_and_ranks():
    sampler = gp.LinkSampler(random_graph(9, 30), [0], [1], 1, negatives=2)
    budget = sampler.budget()
    operations = {
        "to_dense_pairs": lambda b: gp.to_dense_pairs(b, "edges", b.senders, 6),
        "from_dense": lambda b: gp.from_dense(b, "nodes", np.ones((2, 6), np.float32)),
        "cond": lambda b: gp.cond(b.overflow, lambda: 1, lambda: 2),
        "switch": lambda b: gp.switch(b.num_real, [lambda: 1, lambda: 2]),
        "run_in_bucket": lambda b: gp.run_in_bucket(lambda g: g.n_node, b, [budget]),
        "link_ranks": lambda b: gp.link_ranks(b, np.ones(3, np.float32)),
    }
    assert_scopes(operations, gp.Loader(sampler, budget).example())


def test_so_has_each_operation_on_atoms():
    budget = gp.Budget(2, {"nodes": 2, "edges": 6, "triplets": 30})
    verlet = gp.VerletList(one_atom(), 1.1, skin=0, headroom=0)
    operations = {
        "radius_graph": lambda graph: gp.radius_graph(graph, 1.1),
        "knn_graph": lambda graph: gp.knn_graph(graph, 1, cutoff=1.1),
        "add_reverse_index": gp.add_reverse_index,
        "add_triplets": lambda graph: gp.add_triplets(graph, budget),
        "with_forces": gp.with_forces(lennard_jones),
    }
    assert_scopes(operations, verlet.graph)
    operations = {
        "VerletList.update": lambda verlet: verlet.update(np.zeros((1, 3))),
        "VerletList.graph": lambda verlet: verlet.graph,
        "VerletList.failed": lambda verlet: verlet.failed,
    }
    assert_scopes(operations, verlet)
