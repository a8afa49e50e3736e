import jax
import numpy as np

import graphpad as gp

from samples import random_graph


def test_each_operation_has_its_name_in_a_compiled_program():
    graph = random_graph(9, 30).replace(nodes=np.ones((9, 3), np.float32))
    sampler = gp.NodeSampler(graph, None, [2], 2)
    batch = gp.Loader(sampler, sampler.budget()).example()
    operations = {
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
