"""Whether systems can be searched: the host raises with the reason, and a device gets flags."""

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import (
    Array,
    namespace,
    owners_of,
    rows_at,
    starts_of,
)
from .cells import Basis, basis_of, reach_of, times
from .systems import (
    Systems,
)

_MOST_CELLS_AWAY = 2**29  # Then the difference of two atoms' cells fits int32.
MOST_IMAGES_OF_A_NODE = 2**16  # With more, the compiled search could refuse what the host took.
_FLAT_CELL = (
    "its periodic vectors are zero or dependent; mend them, or make pbc false. If the cell is "
    "under another key, give that with cell=."
)


def checked_basis(systems: Systems, first: int) -> Basis:
    """`basis_of` for host systems, which must be sound. Messages number the graphs from `first`."""
    positions, sizes, cell, pbc = map(np.asarray, systems)
    positions, owners = positions[: sizes.sum()], owners_of(sizes, 0)

    def check_atoms(is_good: Array, fault: str) -> None:
        if not is_good.all():
            row = is_good.all(axis=1).argmin()
            atom = row - starts_of(sizes)[owners[row]]
            raise ValueError(
                f"graph {first + owners[row]}: node {atom} is at {positions[row].tolist()}, {fault}"
            )

    def check_cells(is_good: Array, fault: str) -> None:
        is_bad = ~is_good & (sizes > 0)
        if is_bad.any():
            graph = is_bad.argmax()
            raise ValueError(
                f"graph {first + graph}: the cell is {cell[graph].tolist()} with pbc "
                f"{pbc[graph].tolist()}, and {fault}"
            )

    check_atoms(np.isfinite(positions), "and positions must be finite")
    with np.errstate(all="ignore"):
        basis = basis_of(cell, pbc)
    check_cells(np.isfinite(cell).all(axis=(1, 2)), "a cell must be finite")
    check_cells(basis.is_sound, _FLAT_CELL)
    if pbc.any():
        is_near = _is_near(positions, basis, pbc, owners)
        check_atoms(is_near, "which is more cells away than an int32 shift can count")
    return basis


def cannot_be_searched(systems: Systems, distance: float) -> Array:
    """For each system on a device, whether it has atoms, and a search would refuse it."""
    positions, sizes, cell, pbc = jax.lax.stop_gradient(systems)
    basis, owners = basis_of(cell, pbc), owners_of(sizes, len(positions))
    is_real = jnp.arange(len(positions), dtype=np.int32) < sizes.sum(dtype=np.int32)
    is_lost = is_real & ~_is_near(positions, basis, pbc, owners).all(axis=1)
    is_sound = basis.is_sound & (images_within(basis, pbc, distance) <= MOST_IMAGES_OF_A_NODE)
    return jnp.asarray(~is_sound & (sizes > 0)).at[owners].max(is_lost)


def images_within(basis: Basis, pbc: Array, distance: Array | float) -> Array:
    """About how many images of a node a search of each system must look at."""
    return namespace([pbc]).where(pbc, 2 * reach_of(basis.dual, distance) + 1, 1).prod(axis=1)


def most_cells_away(dtype: np.dtype) -> float:
    return min(_MOST_CELLS_AWAY, 0.5 / float(np.finfo(dtype).eps))


def _is_near(positions: Array, basis: Basis, pbc: Array, owners: Array) -> Array:
    """Whether each coordinate is finite, and few enough cells away for a shift to count them."""
    xp = namespace([positions])
    away = xp.where(rows_at(pbc, owners), abs(times(positions, rows_at(basis.dual, owners))), 0)
    away = times(away, rows_at(xp.abs(basis.steps), owners))
    return xp.isfinite(positions) & (away < most_cells_away(positions.dtype))
