"""Putting batches on a device, or on the devices of a mesh."""

import math
from typing import TypeAlias

import jax
import numpy as np

from ..._core.arrays import Array, is_traced
from ..._core.graphs.graph import Graph, map_leaves
from ..._core.transfer import explicit_transfers, hand_over
from .precision import check_ranges

# Where batches go. `None` stands for JAX's default device.
Target: TypeAlias = "jax.Device | jax.NamedSharding | None"


def on_leading_axis(sharding: jax.NamedSharding) -> jax.NamedSharding:
    """A user's sharding, checked, and without trailing `None`s so that it suits every rank."""
    if not isinstance(sharding, jax.NamedSharding):
        raise TypeError(f"sharding must be a jax.NamedSharding, got {sharding!r}")
    if any(names is not None for names in tuple(sharding.spec)[1:]):
        raise ValueError(f"only a batch's leading axis can be sharded, got {sharding.spec}")
    names = [sharding.spec[0]] if any(sharding.spec) else []
    return sharding.update(spec=jax.sharding.PartitionSpec(*names))


def count_pieces(sharding: jax.NamedSharding) -> int:
    """Into how many pieces a sharding that is `on_leading_axis` cuts that axis."""
    if not any(sharding.spec):
        return 1
    names = sharding.spec[0]
    if isinstance(names, str):
        return sharding.mesh.shape[names]
    return math.prod(sharding.mesh.shape[name] for name in names)


def behind_steps(target: Target) -> Target:
    """The target for batches that have an axis of steps in front."""
    if not isinstance(target, jax.NamedSharding):
        return target
    return target.update(spec=jax.sharding.PartitionSpec(None, *target.spec))


def whole_on(target: Target) -> Target:
    """The target for a value that each of the batches' devices needs whole."""
    if not isinstance(target, jax.NamedSharding):
        return target
    return jax.NamedSharding(target.mesh, jax.sharding.PartitionSpec())


def local_device(target: Target) -> jax.Device:
    """One of this process's devices that `target` puts arrays on."""
    if isinstance(target, jax.NamedSharding):
        return target.mesh.local_devices[0]
    return target or next(iter(jax.device_put(0).devices()))


def is_tracing() -> bool:
    """Whether this call is being traced, as under `jit`."""
    return is_traced(jax.device_put(0))


def check_shards(shards: int | None, sharding: jax.NamedSharding) -> None:
    pieces = count_pieces(sharding)
    if (shards or 1) % pieces or (shards is None and any(sharding.spec)):
        raise ValueError(
            f"the sharding cuts the leading axis into {pieces} parts, so shards must be a "
            f"multiple of {pieces}; got shards={shards}"
        )


def local_shards(shards: int, sharding: jax.NamedSharding) -> np.ndarray:
    """The shards that this process's devices hold, in order."""
    slices = sharding.addressable_devices_indices_map((shards,)).values()
    return np.unique(np.concatenate([np.arange(shards)[index] for index in slices]))


def place(graph: Graph, target: Target, shards: int | None = None, *, shard_axis: int = 0) -> Graph:
    """Move a host batch that nobody else holds to a device or a sharding.

    If the sharding spans processes, `graph` holds only the local ones of `shards` shards.
    """
    check_ranges(graph)
    if shards is None or not isinstance(target, jax.NamedSharding) or target.is_fully_addressable:
        return hand_over(graph, target)

    def from_local_shards(leaf: Array) -> jax.Array:
        shape = (*leaf.shape[:shard_axis], shards, *leaf.shape[shard_axis + 1 :])
        return jax.make_array_from_process_local_data(target, leaf, shape)

    with explicit_transfers():
        return map_leaves(from_local_shards, graph)
