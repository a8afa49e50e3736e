"""ASE's `Atoms`."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._core.features.ragged import Ragged
from ..._core.graphs.graph import Graph
from ..._data.dataset import Dataset
from ..._data.edits.chunked import StorePath
from ..._data.progress import progress_bar
from ..._padding.batching import unpad
from ..._search.systems import GeometryNames, systems_of
from ...io._atoms.ase_frames import as_atoms, frame_of, per_atom_results
from ...io._atoms.datasets import dataset_of_frames, graph_of_frame
from ...io._atoms.frame import MOVE_MASK, Frame
from .._shared import by_name


def from_ase(
    atoms: Any,
    *,
    dtype: Any = np.float64,
    info: str | Iterable[str] = (),
    path: StorePath | None = None,
    progress: bool | None = None,
) -> Any:
    """A `Graph` from one `Atoms`, or a `Dataset` from an iterable of them, which is read once.

    The features and the other arguments are as in `gp.io.read_xyz`. Results that a calculator has
    for these very atoms come along, and nothing is calculated. Only a dataset has `info`, so to
    keep the strings of one `Atoms`, pass it in a list. The rows of an ASE database, as from
    `db.select()`, count as `Atoms`, and keep their id, their keys and their data. An entry of the
    data that has the name of a key gets `data.` in front.

    Raises:
        ValueError: If a constraint is neither `FixAtoms` nor `FixCartesian`, or if the atoms have
            changed since their results were found. One `Atoms` with a calculator that can find
            them again just has no results.

    >>> import ase
    >>> hydrogen = ase.Atoms("H2", [[0, 0, 0], [0, 0, 0.74]], info={"name": "hydrogen"})
    >>> gp.interop.from_ase(hydrogen).nodes["numbers"].tolist()
    [1, 1]
    >>> gp.interop.from_ase([hydrogen]).info["name"].tolist()
    ['hydrogen']
    """
    if isinstance(atoms, str | os.PathLike):
        raise TypeError(
            "from_ase takes Atoms; for a file, use gp.io.read_xyz or ase.io.iread, and for a "
            "database, ase.db.connect(file).select()"
        )
    if isinstance(atoms, require("ase.db.core", "atoms").Database):
        atoms = atoms.select()
    atoms = as_atoms(atoms)
    if not isinstance(atoms, require("ase", "atoms").Atoms):
        frames = _frames(atoms, progress)
        return dataset_of_frames(frames, lambda number: f"frame {number}", dtype, info, path)
    if path is not None or info:
        raise ValueError("from_ase takes info or a path only for a Dataset; pass a list of Atoms")
    stored = require("ase.calculators.singlepoint", "atoms").SinglePointCalculator
    if _changes(atoms) and not isinstance(atoms.calc, stored):
        atoms = atoms.copy()  # It has moved on, as in dynamics, and has no results yet.
    return graph_of_frame(_frame(atoms, "the frame"), "the frame", dtype)


def _frames(images: Iterable[Any], progress: bool | None) -> Iterator[Frame]:
    count = 0
    with contextlib.closing(progress_bar(None, "frames", progress)) as bar:
        for atoms in map(as_atoms, images):
            if not isinstance(atoms, require("ase", "atoms").Atoms):
                raise TypeError(f"from_ase needs Atoms, and item {count} is {atoms!r:.60}")
            yield _frame(atoms, f"frame {count}")
            count += 1
            bar.update(1)
    if not count:
        raise ValueError("cannot make a Dataset of no Atoms: the schema is unknown")


def _changes(atoms: Any) -> list[str]:
    """What has changed since the atoms' calculator found its results."""
    return atoms.calc.check_state(atoms) if getattr(atoms.calc, "results", None) else []


def _frame(atoms: Any, label: str) -> Frame:
    if changes := _changes(atoms):
        raise ValueError(
            f"{label}: the stored results are for other {', '.join(changes)}. Calculate them "
            "again, or if they still hold, set atoms.calc = SinglePointCalculator(atoms, "
            "**atoms.calc.results). To go without them, pass atoms.copy(), which has no calculator."
        )
    return frame_of(atoms, label)


def to_ase(graph: Graph | Dataset) -> Any:
    """`Atoms` from one real graph, or a list of them from a `Dataset`, with its `info`.

    Features that ASE knows as results, such as `"energy"` and `"forces"`, go to a calculator that
    holds them. One that is NaN throughout a graph is left out, and so are all sets but `"nodes"`.

    >>> nodes = {"numbers": [1, 1], "positions": [[0, 0, 0], [0, 0, 0.74]]}
    >>> gp.interop.to_ase(gp.Graph.from_edges([], [], 2, nodes=nodes)).get_chemical_formula()
    'H2'
    """
    if isinstance(graph, Dataset):
        info = {name: vector.tolist() for name, vector in graph.info.items()}
        return [
            _atoms(one, {name: values[i] for name, values in info.items() if values[i] != ""})
            for i, one in enumerate(graph)
        ]
    graph = unpad(graph)
    if graph.num_graphs != 1:
        raise ValueError(f"this holds {graph.num_graphs} graphs; convert each of gp.unbatch(graph)")
    return _atoms(graph, {})


def _atoms(graph: Graph, info: Mapping[str, Any]) -> Any:
    positions, _, cell, pbc = systems_of(graph, GeometryNames())
    if positions.shape[1] != 3:
        raise ValueError("ASE needs positions in three dimensions, and these have two")
    arrays = _present(by_name(graph.nodes, "positions"), "nodes")
    values = by_name(graph.globals, "globals")
    values = {name: x.values[None] if isinstance(x, Ragged) else x for name, x in values.items()}
    values = {name: x[0] for name, x in _present(values, "globals").items() if x.size}
    atoms = require("ase", "atoms").Atoms(
        numbers=arrays.pop("numbers", None), positions=positions, cell=cell[0], pbc=pbc[0]
    )
    if MOVE_MASK in arrays:
        atoms.set_constraint(_constraints(~arrays.pop(MOVE_MASK).astype(bool)))

    known = set(require("ase.calculators.calculator", "atoms").all_properties)
    results = {name: arrays.pop(name) for name in known & per_atom_results() & set(arrays)}
    results |= {name: values.pop(name) for name in (known - per_atom_results()) & set(values)}
    for name, array in arrays.items():
        if name != "positions":
            atoms.new_array(name, array)
    atoms.info = {**info, **{name: x for name, x in values.items() if name not in ("cell", "pbc")}}
    if results:
        calculators = require("ase.calculators.singlepoint", "atoms")
        atoms.calc = calculators.SinglePointCalculator(atoms, **results)
    return atoms


def _present(features: Mapping[str, Any], owner: str) -> dict[str, np.ndarray]:
    present = {}
    for name, leaf in features.items():
        if not isinstance(leaf, np.ndarray):
            raise ValueError(
                f'ASE has no place for "{owner}/{name}", which is {leaf!r}; replace it with a '
                "plain array, or remove it"
            )
        if not (leaf.size and np.isnan(leaf).all()):
            present[name] = np.array(leaf)
    return present


def _constraints(is_fixed: np.ndarray) -> list[Any]:
    constraints = require("ase.constraints", "atoms")
    is_fixed = np.broadcast_to(is_fixed.reshape(len(is_fixed), -1), (len(is_fixed), 3))
    if (is_fixed == is_fixed[:, :1]).all():
        return [constraints.FixAtoms(mask=is_fixed[:, 0])] if is_fixed.any() else []
    partly = np.flatnonzero(is_fixed.any(axis=1))
    return [constraints.FixCartesian(atom, is_fixed[atom]) for atom in partly]
