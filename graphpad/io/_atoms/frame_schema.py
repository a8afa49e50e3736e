"""The dtypes and shapes that hold all the frames, and some frames as a graph of those."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from ..._core.features.ragged import Ragged
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import NodeSet
from .._shared.places import Where
from .frame import MOVE_MASK, Frame


@dataclasses.dataclass
class _Sightings:
    """What the frames have shown of one name so far. `shapes` has the first frame with each."""

    dtype: np.dtype = dataclasses.field(default_factory=lambda: np.dtype(bool))
    shapes: dict[tuple[int, ...], int] = dataclasses.field(default_factory=dict)
    count: int = 0

    def note(self, array: np.ndarray, shape: tuple[int, ...], frame: int) -> None:
        if array.size or not self.count:
            self.dtype = np.promote_types(self.dtype, array.dtype)
        self.shapes.setdefault(shape, frame)
        self.count += 1


class FrameSchema:
    """The keys of all frames, and how each is to be kept."""

    def __init__(self, label: Where, dtype: DTypeLike, info: Collection[str] = ()) -> None:
        if not jnp.issubdtype(dtype, np.floating):
            raise TypeError(f"dtype must be one of floats, got {dtype!r}")
        self._label, self._float, self.num_frames = label, np.dtype(dtype), 0
        self._arrays, self._values = dict[str, _Sightings](), dict[str, _Sightings]()
        self._texts = dict[str, int]()  # The first frame that has each as no number.
        self._info = info

    def note(self, frame: Frame) -> None:
        number = self.num_frames
        for name, array in frame.arrays.items():
            key = self._arrays.get(name) or self._arrays.setdefault(name, _Sightings())
            key.note(array, array.shape[1:], number)
            if len(key.shapes) > 1:
                (shape, first), (other, _) = key.shapes.items()
                raise ValueError(
                    f'{self._label(number)}: "{name}" has shape {other} for each atom, and in '
                    f"{self._label(first)} it has shape {shape}; give them different names"
                )
        for name, array in frame.values.items():
            key = self._values.get(name) or self._values.setdefault(name, _Sightings())
            key.note(array, array.shape, number)
        for name in frame.texts:
            if name not in frame.values:
                self._texts.setdefault(name, number)
        self.num_frames += 1

    def finish(self) -> list[str]:
        """Settle which values are kept as text, and return their names."""
        if absent := [name for name in self._info if name not in {*self._values, *self._texts}]:
            raise ValueError(
                f"info names {absent}, and the frames have {[*self._values, *self._texts]}"
            )
        for name, key in list(self._values.items()):
            is_mixed, frame = name in self._texts, self._texts.get(name, 0)
            # Integers among words are names. Any other mixture would take a label out of the graph.
            if name in self._info or (is_mixed and key.dtype.kind in "biu"):
                self._texts[name] = frame
                del self._values[name]
                continue
            if is_mixed:
                fault = "is no number here, and is one in other frames"
            elif len({shape[1:] for shape in key.shapes}) > 1:
                frame, fault = max(key.shapes.values()), f"has the shapes {list(key.shapes)}"
            else:
                continue
            raise ValueError(
                f'{self._label(frame)}: "{name}" {fault}. Mend it, or keep all of it as text with '
                f'info=["{name}"].'
            )
        return list(self._texts)

    def graph(self, frames: Sequence[Frame], first: int) -> Graph:
        """Some frames as one graph. The first of them has the number `first`."""
        sizes = [len(frame.arrays["positions"]) for frame in frames]
        nodes, globals_ = {}, dict[str, Any]()
        for name, key in self._arrays.items():
            (shape,) = key.shapes
            parts = [frame.arrays.get(name) for frame in frames]
            nodes[name] = self._joined(name, key, parts, sizes, shape, first)
        for name, key in self._values.items():
            parts, shape = [frame.values.get(name) for frame in frames], next(iter(key.shapes))
            if len(key.shapes) == 1:
                globals_[name] = self._joined(name, key, parts, [1] * len(frames), shape, first)
            else:
                lengths = [0 if part is None else len(np.atleast_1d(part)) for part in parts]
                values = self._joined(name, key, parts, lengths, shape[1:], first)
                globals_[name] = Ragged.from_lengths(values, [lengths])
        return Graph({"nodes": NodeSet(sizes, nodes)}, globals_)

    def _joined(
        self,
        name: str,
        key: _Sightings,
        parts: Sequence[np.ndarray | None],
        lengths: Sequence[int],
        shape: tuple[int, ...],
        first: int,
    ) -> np.ndarray:
        """The frames' rows end to end. Those of a frame that lacks them are NaN."""
        has_gaps = key.count < self.num_frames and len(key.shapes) == 1 and name != MOVE_MASK
        is_float = key.dtype.kind == "f" or (has_gaps and key.dtype.kind != "c")
        dtype = self._float if is_float else key.dtype
        gap = np.nan if has_gaps else True  # Atoms with no constraint may all move.
        joined = np.full((sum(lengths), *shape), gap, dtype)
        starts = itertools.accumulate(lengths, initial=0)
        for number, (part, start, length) in enumerate(zip(parts, starts, lengths, strict=False)):
            if part is None or not part.size:
                continue
            rows = joined[start : start + length]
            if part.dtype == dtype:
                rows[:] = part
                continue
            with np.errstate(over="ignore"):
                rows[:] = part
            is_whole = part.dtype.kind in "iu"
            if is_whole and (rows.astype(object) != part.astype(object)).any():
                fate = "rounded"
            elif (np.isfinite(rows) != np.isfinite(part)).any():
                fate = "infinite"
            else:
                continue
            raise ValueError(
                f'{self._label(first + number)}: "{name}" would be {fate} as {dtype}, which it '
                "must be to go with the other frames; use a wider dtype=, or store it as text"
            )
        return joined
