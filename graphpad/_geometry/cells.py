"""Arithmetic on periodic cells, for NumPy and JAX. A cell's rows are its vectors."""

import numpy as np

from .._core.arrays import Array, namespace


def times(vectors: Array, matrices: Array) -> Array:
    """`vectors @ matrices` for each row, written out: a GPU's matrix product may keep 10 bits."""
    terms = [vectors[..., k, None] * matrices[..., k, :] for k in range(vectors.shape[-1])]
    return sum(terms[1:], terms[0])


def periodic_part(cell: Array, pbc: Array) -> Array:
    """The cells with zeros for the vectors of their open axes, which mean nothing."""
    return namespace([cell, pbc]).where(pbc[..., None], cell, 0)


def dual_of(cell: Array, pbc: Array) -> tuple[Array, Array]:
    """The matrices that turn positions into coordinates, and whether each cell has one.

    A coordinate counts cells along a periodic axis. Along an open axis it is a length, at right
    angles to all other axes. A cell has no such matrix if its periodic vectors are dependent.
    """
    xp, dimensions = namespace([cell, pbc]), cell.shape[-1]
    basis = _completed(periodic_part(cell, pbc), pbc)
    if dimensions == 2:
        quarter_turn = np.array([[1, -1]], cell.dtype)
        cofactors = [basis[:, 1, ::-1] * quarter_turn, basis[:, 0, ::-1] * -quarter_turn]
    else:
        cofactors = [xp.cross(basis[:, axis - 2], basis[:, axis - 1]) for axis in range(3)]
    volume = (basis[:, 0] * cofactors[0]).sum(axis=-1)
    box_volume = xp.sqrt((basis * basis).sum(axis=-1)).prod(axis=-1)
    is_sound = abs(volume) > 16 * float(np.finfo(cell.dtype).eps) * box_volume
    return xp.stack(cofactors, axis=-1) / xp.where(is_sound, volume, 1)[:, None, None], is_sound


def _completed(cell: Array, pbc: Array) -> Array:
    """The cells with a unit vector for each open axis, at right angles to the other vectors."""
    xp, dimensions = namespace([cell, pbc]), cell.shape[-1]

    def unit(vectors: Array) -> Array:
        lengths = xp.sqrt((vectors * vectors).sum(axis=-1, keepdims=True))
        return vectors / xp.where(lengths > 0, lengths, 1)

    def without(projection: Array, direction: Array) -> Array:
        return projection - direction[:, :, None] * direction[:, None, :]

    # This projects onto the directions that no vector has taken yet.
    free = xp.broadcast_to(xp.eye(dimensions, dtype=cell.dtype), cell.shape)
    for axis in range(dimensions):
        free = without(free, unit(times(cell[:, axis], free)))
    vectors = []
    for axis in range(dimensions):
        longest = xp.diagonal(free, axis1=1, axis2=2).argmax(axis=-1)
        normal = unit(xp.take_along_axis(free, longest[:, None, None], axis=1)[:, 0])
        normal = xp.where(pbc[:, axis, None], 0, normal)
        free = without(free, normal)
        vectors.append(cell[:, axis] + normal)
    return xp.stack(vectors, axis=1)


def reach_of(dual: Array, distance: Array | float) -> Array:
    """The most that each coordinate can change over `distance`."""
    return distance * namespace([dual]).sqrt((dual * dual).sum(axis=-2))
