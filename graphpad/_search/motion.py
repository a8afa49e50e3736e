"""How far atoms have moved, beyond the strain of their cell and any wrapping into it."""

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array, owners_of, rows_at, starts_of
from .cells import basis_of, periodic_part, times
from .compiled.fusion import kept
from .systems import Systems


def _drift(before: Systems, now: Systems) -> tuple[Array, Array]:
    """Each atom's move beyond the linear map that took its cell along, and those maps."""
    basis, owners = basis_of(before.cell, now.pbc), owners_of(now.sizes, len(now.positions))
    change = times(basis.steps, periodic_part(now.cell - before.cell, now.pbc)[:, None])
    strain = times(basis.dual, change[:, None])
    drift = now.positions - before.positions - times(before.positions, rows_at(strain, owners))
    return drift, strain + np.eye(strain.shape[-1], dtype=strain.dtype)[None]


def wraps_between(before: Systems, now: Systems, ends: tuple[Array, Array] | None = None) -> Array:
    """The whole cells that each atom has jumped, as int32. Where that is not known, it is 0.

    Given the `ends` of some edges, it is what each receiver has jumped more than its sender, which
    is right however far the two have moved together.
    """
    before, now = jax.lax.stop_gradient((before, now))
    drift, _ = _drift(before, now)
    owners = owners_of(now.sizes, len(now.positions))
    if ends is not None:
        senders, receivers = ends
        drift = rows_at(drift, receivers) - rows_at(drift, senders)
        owners = rows_at(owners, senders)
    basis = basis_of(now.cell, now.pbc)
    away = jnp.where(rows_at(now.pbc, owners), times(drift, rows_at(basis.dual, owners)), 0)
    wraps = times(jnp.round(away), rows_at(basis.steps, owners))
    return jnp.where(jnp.isfinite(wraps), wraps, 0).astype(np.int32)


def moved_by(systems: Systems, wraps: Array) -> Array:
    """The positions after each atom has jumped so many cells."""
    owners, cell = owners_of(systems.sizes, len(wraps)), periodic_part(systems.cell, systems.pbc)
    return systems.positions + times(wraps.astype(cell.dtype), rows_at(cell, owners))


def unwrapped(before: Systems, now: Systems) -> Array:
    """The positions without their jumps. A system that moves as a whole has none."""
    atoms = jnp.arange(len(now.positions), dtype=np.int32)
    firsts = rows_at(starts_of(now.sizes), owners_of(now.sizes, len(atoms)))
    return kept(moved_by(now, -wraps_between(before, now, (firsts, atoms))), now.sizes[0] >= 0)


def safe_ranges(searched: Systems, now: Systems, radius: float) -> Array:
    """For each atom, a length such that a search to `radius` is complete up to the least of them.

    The change of cell is a linear map, which shortens no vector by more than its least singular
    value. Whatever an atom has moved beyond that map, its partner may have moved too.
    """
    drift, maps = _drift(searched, now)
    metric = times(maps, maps.mT[:, None])
    # Gershgorin's bound on the least eigenvalue.
    least = (2 * jnp.diagonal(metric, axis1=1, axis2=2) - jnp.abs(metric).sum(axis=2)).min(axis=1)
    shrunk = radius * rows_at(jnp.sqrt(least), owners_of(now.sizes, len(drift)))
    is_real = jnp.arange(len(drift), dtype=np.int32) < now.sizes.sum(dtype=np.int32)
    return jnp.where(is_real, shrunk - 2 * jnp.linalg.norm(drift, axis=1), np.inf)
