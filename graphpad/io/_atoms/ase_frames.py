"""What ASE's `Atoms` hold, as plain values."""

import functools
from typing import Any

import numpy as np

from ..._core.extras import require
from .frame import MOVE_MASK, Frame


@functools.cache
def per_atom_results() -> frozenset[str]:
    """The names of the calculator results that have a row for each atom."""
    outputs = require("ase.outputs", "atoms").all_outputs
    shapes = {name: getattr(output, "shapespec", ()) for name, output in outputs.items()}
    return frozenset(name for name, shape in shapes.items() if shape[:1] == ("natoms",))


def as_atoms(item: Any) -> Any:
    """A database's row as `Atoms`, with its id, keys and data in `info`. Anything else stays."""
    if not isinstance(item, require("ase.db.row", "atoms").AtomsRow):
        return item
    atoms, own = item.toatoms(), {"id": item.get("id"), **item.key_value_pairs}
    atoms.info = own | {f"data.{key}" if key in own else key: x for key, x in item.data.items()}
    return atoms


def frame_of(atoms: Any, label: str) -> Frame:
    """A copy of the atoms' arrays, `info` and results. Messages call the atoms `label`."""
    arrays = {name: np.array(array) for name, array in atoms.arrays.items()}
    arrays["numbers"] = arrays["numbers"].astype(np.int32)
    values = {"cell": np.array(atoms.cell.array), "pbc": np.array(atoms.pbc)}

    def put(into: dict[str, Any], name: str, value: Any) -> None:
        if name in into and not np.array_equal(into[name], value):
            raise ValueError(f'{label} has two different values called "{name}"; rename one')
        into[name] = value

    for name, value in atoms.info.items():
        put(values, str(name), value)
    for name, value in getattr(atoms.calc, "results", {}).items():
        if name == "stress" and np.shape(value) == (3, 3):
            value = require("ase.stress", "atoms").full_3x3_to_voigt_6_stress(value)
        if name in per_atom_results():
            put(arrays, name, np.array(value))
        else:
            put(values, name, value)
    if atoms.constraints:
        put(arrays, MOVE_MASK, _move_mask(atoms, label))
    return Frame.of(arrays, values)


def _move_mask(atoms: Any, label: str) -> np.ndarray:
    constraints, mask = require("ase.constraints", "atoms"), np.ones((len(atoms), 3), bool)
    for constraint in atoms.constraints:
        if isinstance(constraint, constraints.FixAtoms):
            mask[constraint.index] = False
        elif isinstance(constraint, constraints.FixCartesian):
            mask[constraint.index] &= ~constraint.mask
        else:
            raise ValueError(
                f"{label} has a {type(constraint).__name__}, and a graph has a place only for "
                "FixAtoms and FixCartesian; to go without it, remove it from atoms.constraints"
            )
    return mask
