"""One device's part of a graph. `_partition/` makes the parts."""

import dataclasses
import math
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Array, describe, is_array, is_traced, made_varying, varying_axes
from ..frozen import unchecked
from .collectives import psum
from .graph import (
    Graph,
    check_name,
    field_arrays,
    labelled_leaves,
    leading_axes,
    map_leaves,
    schema_of,
)
from .schema import GLOBALS, Subtree, schema_of_skeleton
from .sets import OF_A_PART, EdgeSet, NodeSet, noting_padding, replace_in_set

# For each round of an exchange, the rows that a part sends, and where each part sends them.
Rounds: TypeAlias = tuple[tuple[int, tuple[int, ...]], ...]

DEFAULT_AXIS = "parts"

_EDIT_FIRST = "edit the graph before you call gp.partition"


class Axis(NamedTuple):
    """The mapped axis over which `size` parts lie. It may be made of several, outermost first."""

    names: tuple[str, ...]
    size: int

    def mapped_size(self) -> int | None:
        """Its size here, or `None` outside the map."""
        try:
            return jax.lax.axis_size(self.names)
        except NameError:
            return None

    def __str__(self) -> str:
        return repr(self.names[0] if len(self.names) == 1 else self.names)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RemoteIndices:
    """The values of an `Index` that may point into other parts. It has a shape, but is no array.

    Attributes:
        slots: The rows pointed at. After the part's own come those that it receives, its *halo*.
        sent: The rows that it sends. They are as many as it receives.
        by_sender: For the senders of sorted edges, the edges in order of slot. Otherwise `None`.
        rounds: How the rows are exchanged. With none, every part sends as many to every part.
    """

    slots: Array
    sent: Array
    by_sender: Array | None
    rounds: Rounds

    shape = property(lambda self: self.slots.shape)
    ndim = property(lambda self: self.slots.ndim)
    dtype = property(lambda self: self.slots.dtype)

    def __len__(self) -> int:
        return len(self.slots)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(repr(self))

    __array__ = __getitem__ = __iter__ = __eq__ = _refuse
    __jax_array__ = property(_refuse)  # JAX looks for this, and so gives our message.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return (
            f"these {describe(self)} indices point into other parts of the graph, so they cannot "
            "be read; use gp.gather, gp.propagate or gp.aggregate, which reach those parts"
        )


class GraphPart(Graph):
    """A `GraphPart` is the `Graph` that `gp.partition` returns, or one shard of it.

    It is one graph, whose sets end with padding that no graph owns. Inside its mapped axis, it
    shows the sizes and the globals of the whole graph.

    >>> parts = gp.partition(gp.Graph.from_edges([0, 1, 2], [1, 2, 3], 4), 2)
    >>> jax.vmap(lambda part: part.n_node, axis_name="parts")(parts).tolist()
    [[4], [4]]
    """

    # Every index but the receivers is a `RemoteIndices`.
    _origins: Mapping[str, Array]  # For each row of each set, its number in the whole graph, or -1.
    _axis: Axis

    is_padded = True
    _is_whole = False

    def replace(self, **changes: Any) -> "GraphPart":
        """Return a copy with new features. The rows of a part, and its indices, cannot change."""
        if changes.keys() & {"senders", "receivers"}:
            raise TypeError(f"the ends of a part's edges cannot be replaced; {_EDIT_FIRST}")
        if "sets" in changes:
            self._settle_loans(changes)
            changes["sets"] = {name: self._own(name, x) for name, x in changes["sets"].items()}
        graph = super().replace(**changes)
        for field in schema_of(graph).fields:
            is_remote = isinstance(field_arrays(graph, field)[0], RemoteIndices)
            if field.path is not None and field.kind != "dense" and not is_remote:
                raise TypeError(
                    f'"{field.label}" is no plain array, so it cannot be added to a part; '
                    f"{_EDIT_FIRST}"
                )
        # A loop that carries a part needs each leaf to vary between devices as it did before.
        if is_traced(self._leaves[0]) and (axes := varying_axes(self._leaves[0])):
            graph = map_leaves(lambda x: made_varying(x, axes) if is_array(x) else x, graph)
        return as_parts(graph, self._origins, self._axis)

    def _own(self, name: str, given: NodeSet | EdgeSet) -> NodeSet | EdgeSet:
        """The part's own set, with the features of one that is `given` in its place."""
        sets = self._sets_and_globals()[0]
        check_name(name, sets)
        own = sets[name]
        if type(given) is not type(own) or not all(map(_is_same, _ends(given), _ends(own))):
            raise TypeError(f'only the features of a part\'s "{name}" can change; {_EDIT_FIRST}')
        return replace_in_set(name, own, features=given.features)

    def _attribute(self, name: str) -> Any:
        value = super()._attribute(name)
        if name in ("n_node", "n_edge"):
            return self._total(value)
        return self._common(value) if name == GLOBALS and is_array(value) else value

    def _lend(self, subtree: Subtree, leaves: Sequence[Any] | None = None) -> Any:
        leaves = self._leaves[subtree.leaves]
        if subtree.owner == GLOBALS:
            return super()._lend(subtree, [*map(self._common, leaves)])
        if subtree is not self._schema.set_leaves[subtree.owner]:
            return super()._lend(subtree)
        sizes, *others = leaves
        return noting_padding(super()._lend(subtree, [self._total(sizes), *others]), OF_A_PART)

    def _total(self, sizes: Array) -> Array:
        return psum(sizes, self._axis.names) if _is_in_its_map(self) else sizes

    def _common(self, value: Array) -> Array:
        """The first part's. `shard_map` would take equal copies for several terms of a gradient."""
        names = self._axis.names
        if not (_is_in_its_map(self) and varying_axes(value).intersection(names)):
            return value
        first = jnp.where(jax.lax.axis_index(names) == 0, value, jnp.zeros_like(value))
        return (
            psum(first.astype(np.int32), names) > 0 if value.dtype == bool else psum(first, names)
        )

    def __getstate__(self) -> dict[str, Any]:
        arrays, (schema, *static) = _flatten(self)
        return {"arrays": arrays, "skeleton": schema.skeleton, "static": static}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        schema = schema_of_skeleton(state["skeleton"])
        self._set(**_fields_of((schema, *state["static"]), state["arrays"]))

    def __repr__(self) -> str:
        return f"{super().__repr__()}, in {self._axis.size} parts over the axis {self._axis}"


def _ends(rows: NodeSet | EdgeSet) -> list[Any]:
    return [rows.senders.values, rows.receivers.values] if isinstance(rows, EdgeSet) else []


def _is_same(first: Any, second: Any) -> bool:
    """A graph hands out a new view of a NumPy array each time."""
    on_host = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return np.array_equal(first, second) if on_host else first is second


def as_parts(graph: Graph, origins: Mapping[str, Array], axis: Axis) -> GraphPart:
    """The parts that have the arrays of `graph`."""
    leaves = tuple(leaf for _, leaf in labelled_leaves(graph))
    return unchecked(GraphPart, _schema=graph._schema, _leaves=leaves, _origins=origins, _axis=axis)


def axis_of_parts(part: GraphPart) -> Axis:
    return part._axis


def origins_of(part: GraphPart, name: str) -> Array:
    return part._origins[name]


def _is_in_its_map(part: GraphPart) -> bool:
    return part._axis.mapped_size() == part._axis.size and math.prod(leading_axes(part)) == 1


def check_in_its_map(part: GraphPart, function: str) -> None:
    """Raise unless each position on the part's axis holds one part."""
    axis, size = part._axis, part._axis.mapped_size()
    if size is None:
        raise ValueError(
            f"{function} needs all {axis.size} parts of this graph, so it must run inside their "
            f"mapped axis, as in jax.vmap(model, axis_name={axis})(parts), or under shard_map or "
            "pmap with an axis of that name. gp.partition takes another name as axis_name=."
        )
    if not _is_in_its_map(part):
        raise ValueError(
            f"the graph has {axis.size} parts, but the axis {axis} has {size} places, with "
            f"{math.prod(leading_axes(part))} of these shards in each. Give each place one. For "
            "several on a device, map over them with a named jax.vmap, and pass gp.partition both "
            "names, as in axis_name=('devices', 'shards')."
        )


# A mask does not show whose it is, so `masked_mean` asks which parts are being traced. `jit` does
# not know of those when it reuses a trace. So the default axis, which serves nothing else, counts
# for good once it has been used.
_traced, _of_the_default_name = weakref.WeakKeyDictionary[GraphPart, Axis](), set[Axis]()


def names_of_mapped_parts() -> list[str]:
    """The axes over which the code that is running now has been given parts."""
    axes = {part._axis for reference in _traced.keyrefs() if (part := reference()) is not None}
    axes |= _of_the_default_name
    return sorted({name for axis in axes if axis.mapped_size() == axis.size for name in axis.names})


def _flatten(part: GraphPart) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The static data are the schema, the axis, and the rounds of each leaf that has them."""
    arrays, rounds = list[Any](), []
    leaf: Any
    for _, leaf in labelled_leaves(part):
        is_remote = isinstance(leaf, RemoteIndices)
        arrays.append((leaf.slots, leaf.sent, leaf.by_sender) if is_remote else leaf)
        rounds.append(leaf.rounds if is_remote else None)
    return (*arrays, part._origins), (part._schema, *part._axis, tuple(rounds))


def _flatten_with_keys(part: GraphPart) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
    arrays, static = _flatten(part)
    keys = map(jax.tree_util.DictKey, [*part._schema.leaf_labels, "origins"])
    return list(zip(keys, arrays, strict=True)), static


def _fields_of(static: tuple[Any, ...], children: Iterable[Any]) -> dict[str, Any]:
    (schema, names, size, rounds), (*arrays, origins) = static, children
    if names == (DEFAULT_AXIS,):
        _of_the_default_name.add(Axis(names, size))
    leaves = tuple(
        array if own is None else RemoteIndices(array[0], array[1], array[2], own)
        for array, own in zip(arrays, rounds, strict=True)
    )
    return {"_schema": schema, "_leaves": leaves, "_origins": origins, "_axis": Axis(names, size)}


def _unflatten(static: tuple[Any, ...], children: Iterable[Any]) -> GraphPart:
    part = unchecked(GraphPart, **_fields_of(static, children))
    if is_traced(part._leaves[0]):
        _traced[part] = part._axis
    return part


jax.tree_util.register_pytree_with_keys(GraphPart, _flatten_with_keys, _unflatten, _flatten)
