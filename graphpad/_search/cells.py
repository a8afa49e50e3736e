"""Arithmetic on periodic cells, for NumPy and JAX. A cell's rows are its vectors."""

from typing import Any, NamedTuple

import jax
import numpy as np

from .._core.arrays import Array, namespace

_SHORTER = 0.8  # A vector gives way only to one whose square is less than this share of its own.
_SKEWED = 0.1  # On the host, a cell stays as it is unless its unit vectors' squared volume is less.


class Basis(NamedTuple):
    """Short vectors that span the same lattices as some cells. Searches are quickest in these.

    Attributes:
        cell: The vectors, with zeros for the open axes.
        steps: Whole numbers, as floats, such that these vectors are `steps @` the cells' own.
        dual: The matrices that turn positions into coordinates. A coordinate counts vectors along a
            periodic axis. Along an open axis it is a length, at right angles to all other axes.
        is_sound: Whether each cell is finite, and its periodic vectors are independent.
    """

    cell: Array
    steps: Array
    dual: Array
    is_sound: Array


def times(vectors: Array, matrices: Array) -> Array:
    """`vectors @ matrices` for each row, written out: a GPU's matrix product may keep 10 bits."""
    terms = [vectors[..., k, None] * matrices[..., k, :] for k in range(vectors.shape[-1])]
    return sum(terms[1:], terms[0])


def periodic_part(cell: Array, pbc: Array) -> Array:
    """The cells with zeros for the vectors of their open axes, which mean nothing."""
    return namespace([cell, pbc]).where(pbc[..., None], cell, 0)


def basis_of(cell: Array, pbc: Array) -> Basis:
    """It has no gradient. Points with neither two nor three coordinates have cells of no rows."""
    if namespace([cell, pbc]) is np:
        return _basis_of(cell, pbc)
    return _traced_once(cell, pbc)


def _basis_of(cell: Array, pbc: Array) -> Basis:
    xp = namespace([cell, pbc])
    count, axes, dimensions = cell.shape
    is_finite, cell = xp.isfinite(cell).all(axis=(1, 2)), periodic_part(cell, pbc)
    steps = xp.broadcast_to(xp.eye(axes, dtype=cell.dtype), (count, axes, axes))
    if not axes:
        return Basis(cell, steps, cell.mT, is_finite)
    box_volume = xp.where(pbc, xp.sqrt((cell * cell).sum(axis=-1)), 1).prod(axis=-1)
    rows = _shortened(xp.concatenate([cell, steps], axis=-1))
    cell, steps = rows[..., :dimensions], rows[..., dimensions:]
    vectors = _completed(cell, pbc)
    if dimensions == 2:
        quarter_turn = np.array([[1, -1]], cell.dtype)
        cofactors = [vectors[:, 1, ::-1] * quarter_turn, vectors[:, 0, ::-1] * -quarter_turn]
    else:
        cofactors = [xp.cross(vectors[:, axis - 2], vectors[:, axis - 1]) for axis in range(3)]
    volume = (vectors[:, 0] * cofactors[0]).sum(axis=-1)
    is_sound = is_finite & (abs(volume) > 16 * float(np.finfo(cell.dtype).eps) * box_volume)
    dual = xp.stack(cofactors, axis=-1) / xp.where(is_sound, volume, 1)[:, None, None]
    return Basis(cell, steps, dual, is_sound)


_traced_once = jax.jit(_basis_of)


def _shortened(rows: Any) -> Array:
    """Shorten each vector by the others until none changes. Each row ends with its `steps`."""
    axes = rows.shape[1]

    def has_changed(pair: Any) -> Any:
        return (abs(pair[0] - pair[1]) > 0).any()

    if isinstance(rows, np.ndarray):
        lengths = np.linalg.norm(rows[..., :axes], axis=-1, keepdims=True)
        units = rows[..., :axes] / np.where(lengths > 0, lengths, 1)
        is_skewed = np.linalg.det(units @ units.mT + (lengths == 0) * np.eye(axes)) < _SKEWED
        before, after = rows[is_skewed] + 1, rows[is_skewed]
        while has_changed((before, after)):
            before = after
            for _ in range(axes):
                after = _shorten_first(after)
        rows[is_skewed] = after
        return rows

    def once_round(pair: Any) -> Any:
        return pair[1], jax.lax.fori_loop(0, axes, lambda _, x: _shorten_first(x), pair[1])

    return jax.lax.while_loop(has_changed, once_round, (rows + 1, rows))[1]


def _shorten_first(rows: Any) -> Any:
    """Take from the first row a multiple of one other, or of both, and put it last."""
    xp, axes = namespace([rows]), rows.shape[1]
    first, others = rows[:, :1], rows[:, 1:]
    products = (rows[:, :, None, :axes] * rows[:, None, :, :axes]).sum(axis=-1)
    along, squares = products[:, 0, 1:], xp.diagonal(products, axis1=1, axis2=2)[:, 1:]

    def nearest(above: Array, below: Array) -> Array:
        return xp.round(above / xp.where(below > 0, below, np.inf))

    taken = nearest(along, squares)[..., None] * others
    if axes == 3:
        between = products[:, 1, 2:]
        area = squares[:, :1] * squares[:, 1:] - between * between
        both = nearest(along * squares[:, ::-1] - along[:, ::-1] * between, area)
        taken = xp.concatenate([taken, times(both, others)[:, None]], axis=1)
    best, least = first[:, 0], _SHORTER * products[:, 0, :1]
    for trial in xp.moveaxis(first - taken, 1, 0):
        square = (trial[:, :axes] ** 2).sum(axis=-1, keepdims=True)
        best, least = xp.where(square < least, trial, best), xp.minimum(square, least)
    return xp.concatenate([others, best[:, None]], axis=1)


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
