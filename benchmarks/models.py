"""The models of the suite `steps`, each written once for every way of passing messages."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import graphpad as gp

WIDTH, LAYERS, HEADS = 128, 3, 4
ATOM_WIDTH, RADIAL, CUTOFF = 64, 32, 5.0

Loss = Callable[[Any, Any], jax.Array]


def gather_and_aggregate(
    graph: Any,
    name: str,
    values: jax.Array,
    reduce: Any = "sum",
    *,
    weights: jax.Array | None = None,
    message: Callable[..., jax.Array] | None = None,
    edges: Any = None,
) -> jax.Array:
    """`gp.propagate`, as it is written without that function."""
    messages = gp.gather(graph, name, values)
    if message is not None:
        messages = message(messages, edges, None)
    if weights is not None:
        messages = messages * weights[..., None]
    return gp.aggregate(graph, name, messages, reduce)


def segment_sum(graph: Any, _: str, values: jax.Array, *, weights: Any = None) -> jax.Array:
    """The same for jraph's graphs, as its own layers write it."""
    messages = values[graph.senders]
    messages = messages if weights is None else messages * weights[..., None]
    return jax.ops.segment_sum(messages, graph.receivers, len(values))


class Way(NamedTuple):
    layers: Callable[[gp.Graph, int], Sequence[Any]]
    trim: Callable[[Any, str, jax.Array], jax.Array]
    propagate: Callable[..., jax.Array]


PLAIN = Way(lambda batch, count: [batch] * count, lambda _, __, h: h, gather_and_aggregate)
TRIMMED = Way(gp.layers, gp.trim, gather_and_aggregate)
FAST = Way(gp.layers, gp.trim, gp.propagate)


def matrices(shapes: Any) -> Any:
    """Random weights for a pytree of shapes."""
    rng = np.random.default_rng(0)
    return jax.tree.map(
        lambda shape: jnp.asarray(rng.normal(0, shape[0] ** -0.5, shape), np.float32),
        shapes,
        is_leaf=lambda node: isinstance(node, tuple),
    )


def descent(loss: Loss) -> Callable[[Any, Any], tuple[Any, jax.Array]]:
    """A step of gradient descent."""

    def step(params: Any, batch: Any) -> tuple[Any, jax.Array]:
        value, grads = jax.value_and_grad(loss)(params, batch)
        return jax.tree.map(lambda p, g: p - 1e-3 * g, params, grads), value

    return step


def _cross_entropy(logits: jax.Array, labels: jax.Array, mask: jax.Array) -> jax.Array:
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1)
    return -gp.masked_mean(chosen, mask)


def sage_layer(way: Way, layer: Any, h: jax.Array, weights: Any) -> jax.Array:
    around = way.propagate(layer, "edges", h, "mean")
    return way.trim(layer, "nodes", h) @ weights["own"] + around @ weights["sent"]


def gat_layer(way: Way, layer: Any, h: jax.Array, weights: Any) -> jax.Array:
    sent = (h @ weights["sent"]).reshape(len(h), HEADS, -1)
    by_sender, by_receiver = ((sent * a.T[None]).sum(axis=2) for a in weights["attention"])
    logits = gp.gather(layer, "edges", by_sender)
    logits += gp.gather(layer, "edges", way.trim(layer, "nodes", by_receiver), at="receivers")
    shares = gp.softmax(layer, "edges", jax.nn.leaky_relu(logits, 0.2), at="receivers")
    around = way.propagate(layer, "edges", sent, weights=shares)
    return way.trim(layer, "nodes", h) @ weights["own"] + around.reshape(len(around), -1)


def sampled_weights(features: int, classes: int) -> Any:
    layers = [
        {"own": (n, WIDTH), "sent": (n, WIDTH), "attention": [(WIDTH // HEADS, HEADS)] * 2}
        for n in [features] + [WIDTH] * (LAYERS - 1)
    ]
    return matrices({"layers": layers, "out": (WIDTH, classes)})


def sampled(way: Way, layer_of: Callable[..., jax.Array]) -> Loss:
    def loss(params: Any, batch: gp.Graph) -> jax.Array:
        h = batch.nodes["x"]
        for layer, weights in zip(way.layers(batch, LAYERS), params["layers"], strict=True):
            h = jax.nn.relu(layer_of(way, layer, h, weights))
        logits = gp.gather(layer, "seeds", h, at="node") @ params["out"]
        labels = gp.gather(batch, "seeds", batch.nodes["y"], at="node")
        return _cross_entropy(logits, labels, gp.mask(batch, "seeds"))

    return loss


def dense_products(rows: Sequence[int]) -> Loss:
    """GraphSAGE with no edges. Its layers write these `rows`, and the first gets both inputs."""

    def loss(params: Any, inputs: tuple[jax.Array, jax.Array]) -> jax.Array:
        own, around = inputs
        for count, weights in zip(rows, params["layers"], strict=True):
            own = around = jax.nn.relu(
                own[:count] @ weights["own"] + around[-count:] @ weights["sent"]
            )
        return (own @ params["out"]).mean()

    return loss


def weighted_sum(way: Way) -> Loss:
    def loss(x: jax.Array, graph: gp.Graph) -> jax.Array:
        return (way.propagate(graph, "edges", x, weights=graph.edges["weight"]) ** 2).mean()

    return loss


def schnet_weights() -> Any:
    square = ATOM_WIDTH, ATOM_WIDTH
    layers = [[square, (RADIAL, ATOM_WIDTH), square, square]] * LAYERS
    return matrices({"copper": (1, ATOM_WIDTH), "layers": layers, "out": (ATOM_WIDTH, 1)})


def forces(way: Way) -> Loss:
    """Of a model like SchNet, in which two dense layers make each edge's filter from its length."""

    def energy(positions: jax.Array, params: Any, graph: gp.Graph) -> jax.Array:
        lengths = jnp.linalg.norm(gp.edge_vectors(graph, positions), axis=1, keepdims=True)
        h = params["copper"].repeat(len(positions), axis=0)
        for before, first, second, after in params["layers"]:

            def message(
                sent: jax.Array, length: jax.Array, _: None, mlp: Any = (first, second)
            ) -> Any:
                radial = jnp.exp(-10 * (length - jnp.linspace(0, CUTOFF, RADIAL)[None]) ** 2)
                fade = (jnp.cos(length * np.pi / CUTOFF) + 1) / 2
                return sent * (jax.nn.silu(radial @ mlp[0]) @ mlp[1]) * fade

            around = way.propagate(graph, "edges", h @ before, message=message, edges=lengths)
            h = h + jax.nn.silu(around @ after)
        return (h @ params["out"]).sum()

    return lambda params, graph: -jax.grad(energy)(graph.nodes["positions"], params, graph)


def force_error(way: Way) -> Loss:
    return lambda params, graph: (forces(way)(params, graph) ** 2).mean()


def gcn_layer(propagate: Callable[..., jax.Array], graph: Any, h: jax.Array, weights: Any) -> Any:
    """Each node's loop to itself is the last term."""
    scale = jax.lax.rsqrt(1 + propagate(graph, "edges", jnp.ones((len(h), 1))))
    h = h @ weights[0] * scale
    return (propagate(graph, "edges", h) + h) * scale


def gin_layer(propagate: Callable[..., jax.Array], graph: Any, h: jax.Array, weights: Any) -> Any:
    return jax.nn.relu((h + propagate(graph, "edges", h)) @ weights[0]) @ weights[1]


def graph_weights(features: int) -> Any:
    layers = [[(WIDTH, WIDTH)] * 2] * LAYERS
    return matrices({"in": (features, WIDTH), "layers": layers, "out": (WIDTH, 2)})


def graph_classes(
    propagate: Callable[..., jax.Array], layer_of: Callable[..., jax.Array], mask_of: Any = gp.mask
) -> Loss:
    """For a `Graph` or a `GraphsTuple`."""

    def loss(params: Any, graph: Any) -> jax.Array:
        h = graph.nodes.astype(np.float32) / 10 @ params["in"]
        for weights in params["layers"]:
            h = jax.nn.relu(layer_of(propagate, graph, h, weights))
        slots = len(graph.n_node)
        owners = jnp.repeat(jnp.arange(slots), graph.n_node, total_repeat_length=len(h))
        sizes = jnp.maximum(graph.n_node, 1).astype(np.float32)[:, None]
        logits = jax.ops.segment_sum(h @ params["out"], owners, slots) / sizes
        return _cross_entropy(logits, graph.globals % 2, mask_of(graph))

    return loss
