"""ASE's databases and trajectories, for the command."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._data.dataset import Dataset
from .._shared.files import PathLike
from .ase_frames import as_atoms, frame_of
from .datasets import dataset_of_frames
from .frame import Frame

ASE_SUFFIXES = (".db", ".traj")


def read_ase(file: PathLike, *, info: Iterable[str] = (), path: PathLike | None = None) -> Dataset:
    """The frames of a file whose name ends in one of `ASE_SUFFIXES`, as `from_ase` gives them."""

    def label(number: int) -> str:
        return f"{file}, frame {number}"

    def frames() -> Iterator[Frame]:
        count = 0
        try:
            for item in _items(Path(file)):
                yield frame_of(as_atoms(item), label(count))
                count += 1
        except (OSError, sqlite3.Error) as error:
            raise ValueError(f"{label(count)} cannot be read as ASE's: {error}") from error
        if not count:
            raise ValueError(f"{file} holds no frames")

    return dataset_of_frames(frames(), label, np.float64, info, path)


def _items(file: Path) -> Iterator[Any]:
    if file.suffix.lower() == ".traj":
        with require("ase.io.trajectory", "atoms").Trajectory(file) as trajectory:
            yield from trajectory
        return
    # ASE would add its tables to a database that is not its own.
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("SELECT numbers FROM systems LIMIT 1")
    with require("ase.db", "atoms").connect(file, type="db") as rows:
        yield from rows.select()
