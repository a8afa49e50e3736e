"""A model as one of ASE's calculators."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from ..._core.arrays import Array, describe
from ..._core.extras import require
from ..._core.graphs.graph import Graph
from ..._core.graphs.moving_graph import without_anchors
from ..._core.graphs.sets import NodeSet
from ..._data.edits.transforms import select
from ..._geometry.neighbours import as_length
from ..._geometry.vectors import edge_vectors
from ..._geometry.verlet import VerletList
from ..._ops.masks import mask
from ..._padding.budget import Budget
from ..._padding.no_budget import own_budget
from ..._padding.pad import pad

Model = Callable[[Graph], Mapping[str, Array]]

_INPUTS = ("initial_charges", "initial_magmoms")  # ASE calculates again when these change.


def to_calculator(
    model: Model,
    cutoff: float,
    *,
    references: Mapping[int, float] | None = None,
    skin: float = 0.5,
) -> Any:
    """Make an ASE calculator from a model, for ASE's optimisers and integrators.

    The calculator keeps a `VerletList` between calls, and takes systems of any size. It pads them
    to a few shapes of its own, and compiles the model once for each that it meets.

    Args:
        model: A function of one padded graph, such as one from `gp.with_forces` with its parameters
            bound. It returns a dict with `"energy"`, and with `"forces"` and `"stress"` if it has
            them. The graph has `"positions"`, `"numbers"`, `"cell"`, `"pbc"` and any initial
            charges or magnetic moments. Its edges are those of `gp.radius_graph`.
        cutoff: The longest distance at which the model lets atoms interact.
        references: An energy for each atomic number. It is added for each such atom, in float64.
        skin: As in `VerletList`.

    >>> import ase
    >>> def springs(graph, vectors):
    ...     return gp.pool(graph, "edges", (vectors**2).sum(axis=1) / 2)
    >>> atoms = ase.Atoms("H2", [[0, 0, 0], [0, 0, 0.5]])
    >>> atoms.calc = gp.interop.to_calculator(gp.with_forces(springs), 2.0, references={1: -13.5})
    >>> atoms.get_potential_energy()
    -26.75
    """
    if not callable(model):
        raise TypeError(f"to_calculator needs a function of a Graph, got {type(model).__name__}")
    is_valid = isinstance(references, Mapping) and not any(isinstance(k, str) for k in references)
    if not (references is None or is_valid):
        raise TypeError(
            "references must be a dict of energies by atomic number, as in {1: -13.6}, got "
            f"{references!r:.60}"
        )
    evaluate = _Evaluator(
        model, as_length(cutoff, "cutoff"), as_length(skin, "skin", may_be_zero=True)
    )
    offsets = None if references is None else dict(references)
    calculators = require("ase.calculators.calculator", "atoms")

    class Calculator(calculators.Calculator):  # type: ignore[name-defined]
        name = "graphpad"
        implemented_properties = ("energy", "free_energy", "forces", "stress")

        def calculate(self, atoms: Any = None, *args: Any, **kwargs: Any) -> None:
            super().calculate(atoms, *args, **kwargs)
            self.results: dict[str, Any] = {}
            offset = 0.0 if offsets is None else _reference_energy(self.atoms.numbers, offsets)
            self.results = _results(evaluate(self.atoms), len(self.atoms), offset)

    return Calculator()


class _Evaluator:
    """The model's outputs for one system after another."""

    def __init__(self, model: Model, cutoff: float, skin: float) -> None:
        self._model, self._cutoff, self._skin = jax.jit(model), cutoff, skin
        self._verlet: VerletList | None = None
        self._fixed: dict[str, np.ndarray] = {}
        self._room = 0

    def __call__(self, atoms: Any) -> Mapping[str, Array]:
        inputs = {key: atoms.arrays[key] for key in _INPUTS if key in atoms.arrays}
        fixed = {"numbers": np.int32(atoms.numbers), "pbc": atoms.pbc, **inputs}
        is_same = fixed.keys() == self._fixed.keys() and all(
            np.array_equal(fixed[key], self._fixed[key]) for key in fixed
        )
        verlet = self._verlet if is_same else None
        if verlet is not None:
            verlet = verlet.update(atoms.positions, atoms.cell.array)
        if verlet is None or verlet.failed[0]:  # A new list says what is wrong.
            verlet, self._room = self._new_list(atoms, fixed), 0
        self._verlet, self._fixed = verlet, fixed

        graph, is_short, count = _short_edges(verlet, self._cutoff)
        self._room = max(self._room, _bucket(int(count)))
        return jax.device_get(self._model(_selected(graph, is_short, self._room)))

    def _new_list(self, atoms: Any, fixed: dict[str, np.ndarray]) -> VerletList:
        nodes = {key: x for key, x in fixed.items() if key != "pbc"}
        nodes["positions"] = atoms.positions
        cells = {"cell": atoms.cell.array[None], "pbc": atoms.pbc[None]}
        graph = Graph({"nodes": NodeSet(len(atoms), nodes)}, cells)
        padded = pad(graph, Budget(2, nodes=_bucket(len(atoms) + 1)))
        return VerletList(padded, self._cutoff, self._skin)


def _bucket(count: int) -> int:
    """The next power of two. Large counts have finer steps, since their padding costs more."""
    power = 1 << max(count - 1, 15).bit_length()
    if power <= 1024:
        step = power
    elif power <= 2**16:
        step = power // 4
    else:
        step = power // 16
    return max(-(-count // step), 1) * step


@jax.jit(static_argnums=1)
def _short_edges(verlet: VerletList, cutoff: float) -> tuple[Graph, Array, Array]:
    graph = verlet.graph
    is_short = ((edge_vectors(graph) ** 2).sum(axis=1) < cutoff**2) & mask(graph, "edges")
    return graph, is_short, is_short.sum()


@jax.jit(static_argnums=2)
def _selected(graph: Graph, is_short: Array, room: int) -> Graph:
    budget = own_budget(graph).replace(edges=room)
    return without_anchors(select(graph, {"edges": is_short}, budget))


def _reference_energy(numbers: np.ndarray, references: Mapping[int, float]) -> float:
    elements, counts = (x.tolist() for x in np.unique(numbers, return_counts=True))
    if missing := [number for number in elements if number not in references]:
        raise ValueError(
            f"there is no reference energy for the atomic numbers {missing}, so the model has "
            f"probably never seen them; references has {list(references)}"
        )
    return sum(n * float(references[number]) for number, n in zip(elements, counts, strict=True))


def _results(out: Any, num_atoms: int, offset: float) -> dict[str, Any]:
    if not isinstance(out, Mapping) or np.shape(out.get("energy", 0)) != (2,):
        shapes = jax.tree.map(describe, out)
        raise ValueError(
            'the model must return a dict whose "energy" has a number for each of the 2 graphs, as '
            f"a function from gp.with_forces does, and it returned {shapes}"
        )
    energy = float(out["energy"][0]) + offset
    results: dict[str, Any] = {"energy": energy, "free_energy": energy}
    if "forces" in out:
        results["forces"] = np.array(out["forces"][:num_atoms], np.float64)
    if "stress" in out:
        stress, voigt = np.array(out["stress"][0], np.float64), require("ase.stress", "atoms")
        is_full = stress.shape == (3, 3)
        results["stress"] = voigt.full_3x3_to_voigt_6_stress(stress) if is_full else stress
    return results
