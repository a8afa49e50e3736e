"""Plain and extended xyz files."""

import bisect
import contextlib
import io
import lzma
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..._core.extras import require
from ..._data.dataset import Dataset
from ..._data.progress import progress_bar
from .._shared.files import COMPRESSED, PathLike
from .._shared.listing import refuse_lfs_pointer
from .datasets import dataset_of_frames
from .frame import Frame
from .xyz_frames import frame_texts
from .xyz_parsing import parse_frame

XYZ_SUFFIX = rf"\.(?:ext)?xyz{COMPRESSED}"


def read_xyz(
    file: PathLike | Iterable[PathLike],
    *,
    dtype: Any = np.float64,
    info: str | Iterable[str] = (),
    path: PathLike | None = None,
    progress: bool | None = None,
) -> Dataset:
    """Read an xyz or extended xyz file as a `Dataset`, with one graph for each frame.

    The set `"nodes"` has `"positions"`, `"numbers"` and every other column of numbers. The globals
    are `"cell"`, `"pbc"` and the frame's other numbers. A number that a frame lacks is NaN in that
    frame. Strings go to `info`. The graphs have no edges yet, and `gp.radius_graph` makes them.
    This function needs the `atoms` extra. A value that is an integer in some frames and a float in
    others is a float in all. An exponent may be written as in `2.5*^-6` or `1.0D+00`.
    A column of strings becomes one JSON list for each frame, which `to_ase` leaves as text.

    Args:
        file: A file of UTF-8 text. It may be compressed, if its name ends in `.gz`, `.bz2` or
            `.xz`. Several files are read as if they were one, so their frames' keys may differ.
        dtype: The dtype of all floats.
        info: Keys of the header to keep as text in `info`, even where they look like numbers.
        path: If given, the dataset is written to a store in this folder, in bounded memory, and
            then opened.
        progress: Whether to show a progress bar, as in `Dataset.save`.

    Raises:
        ValueError: If a frame is broken. The message names the file, the frame and its line.

    >>> import tempfile
    >>> lines = ["2", "energy=-1.5", "C 0.0 0.0 0.0", "O 0.0 0.0 1.13"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with open(f"{folder}/co.xyz", "w") as file:
    ...         print(*lines, sep="\\n", file=file)
    ...     data = gp.io.read_xyz(f"{folder}/co.xyz")
    >>> data[0].nodes["numbers"].tolist(), data[0].globals["energy"].tolist()
    ([6, 8], [-1.5])
    """
    files = [file] if isinstance(file, str | os.PathLike) else file
    if isinstance(files, io.IOBase):
        raise TypeError("read_xyz takes the name of a file, and not one that is open")
    names, firsts = [os.fspath(name) for name in files], list[int]()
    if not names:
        raise ValueError("read_xyz needs at least one file")

    def frames() -> Iterator[Frame]:
        count = 0
        for name in names:
            firsts.append(count)
            for frame in _frames(name, progress):
                yield frame
                count += 1

    def label(number: int) -> str:
        at = bisect.bisect_right(firsts, number) - 1
        return f"{names[at]}, frame {number - firsts[at]}"

    return dataset_of_frames(frames(), label, dtype, info, path)


def _frames(name: str, progress: bool | None) -> Iterator[Frame]:
    opener = require("ase.io.formats", "atoms").open_with_compression
    if os.path.isfile(name):
        with open(name, "rb") as stored:
            refuse_lfs_pointer(stored.read(64), name)
    with (
        io.TextIOWrapper(opener(name, "rb"), encoding="utf-8-sig") as text,
        contextlib.closing(progress_bar(None, "frames", progress)) as bar,
    ):
        count = 0
        try:
            for frame in frame_texts(text, name):
                yield parse_frame(frame)
                count += 1
                bar.update(1)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{name} is not UTF-8 text ({error.reason}); save it as that"
            ) from error
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"{name}, frame {count} cannot be read: {error}") from error
    if not count:
        raise ValueError(f"{name} holds no frames")
