"""One `.npy` file of a store: writing it a piece at a time, and opening it."""

import contextlib
import functools
import math
import mmap
import os
import sys
import weakref
import zlib
from io import BufferedReader, BufferedWriter, BytesIO
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core.arrays import describe
from ..._core.threads import in_two_threads
from .manifest import FileEntry

REMEDY = "restore the store from a good copy, or build it again from the original data"

_WRITE_BYTES = 32 << 20
_BYTES_FOR_TWO_THREADS = 1 << 20
# Before Python 3.13, a mapping always keeps its file open.
_MAP_OPTIONS: dict[str, Any] = (
    {"trackfd": False} if sys.version_info >= (3, 13) and os.name == "posix" else {}
)


def stored_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in a file's header. `.npy` cannot name bfloat16, so such bits go as integers."""
    native = dtype.kind in "biufc" and dtype.type.__module__ == "numpy"
    return (dtype if native else np.dtype(f"u{dtype.itemsize}")).newbyteorder("<")


class GrowingFile:
    """A `.npy` file that grows by rows. It is open only while it is being written.

    Its header is final only at the end, so the checksum covers the data first and then the header.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._crc32, self._is_empty = path, 0, True
        self._rows, self._row_shape, self._dtype = 0, tuple[int, ...](), np.dtype(np.int32)

    def append(self, array: np.ndarray) -> None:
        if self._is_empty:  # Until there are values, the dtype and the shape may still change.
            self._row_shape, self._dtype = array.shape[1:], array.dtype.newbyteorder("=")
            self._path.write_bytes(self._header())
        self._rows += len(array)
        self._is_empty = self._is_empty and array.size == 0
        step = max(1, _WRITE_BYTES // max(array[:1].nbytes, 1))
        with self._path.open("ab") as file:
            for first in range(0, len(array), step):
                piece = np.ascontiguousarray(array[first : first + step], self._dtype)
                data = piece.reshape(-1).view(np.uint8).data
                checksum = functools.partial(zlib.crc32, data, self._crc32)
                if len(data) >= _BYTES_FOR_TWO_THREADS:
                    write = functools.partial(_write_and_start_flushing, file, data)
                    self._crc32, _ = in_two_threads([checksum, write])
                else:
                    self._crc32 = checksum()
                    file.write(data)

    def finish(self) -> FileEntry:
        header = self._header()  # NumPy leaves room in a header for the first axis to grow.
        with self._path.open("r+b") as file:
            file.write(header)
            file.flush()
            os.fsync(file.fileno())
        shape = (self._rows, *self._row_shape)
        return FileEntry(self._path.name, self._dtype, shape, zlib.crc32(header, self._crc32))

    def _header(self) -> bytes:
        fields = {
            "descr": np.lib.format.dtype_to_descr(stored_dtype(self._dtype)),
            "fortran_order": False,
            "shape": (self._rows, *self._row_shape),
        }
        header = BytesIO()
        np.lib.format.write_array_header_1_0(header, fields)
        return header.getvalue()


def _write_and_start_flushing(file: BufferedWriter, data: memoryview) -> int:
    """The disk then works while the next piece is prepared, so the last `fsync` has less to do.

    On Linux this advice starts writing the pages out. It drops from the cache only those that
    reach the disk during the call, which are few.
    """
    written = file.write(data)
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError):  # It is only advice.
            os.posix_fadvise(file.fileno(), file.tell() - written, written, os.POSIX_FADV_DONTNEED)
    return written


class Origin(NamedTuple):
    """The file that an array came from. `verify` is as in `Dataset.open`."""

    folder: Path
    entry: FileEntry
    verify: bool = True

    @property
    def path(self) -> Path:
        return self.folder / self.entry.file


class MappedFile(mmap.mmap):
    """A whole file, memory-mapped. Each view of its array leads back here, through `base`.

    Attributes:
        passed_at: The file's modification time when it was last found to match its checksum.
    """

    origin: Origin
    passed_at: int | None = None

    @functools.cached_property
    def path(self) -> str:
        return str(self.origin.path)


_mapped_files = weakref.WeakSet[MappedFile]()


def is_any_file_mapped() -> bool:
    """If none is, there is no need to look for one behind each of many small arrays."""
    return bool(_mapped_files)


class LoadedFile(bytearray):
    """As `MappedFile`, for a file that was read into memory."""

    origin: Origin
    passed_at: int | None = None


StoreFile: TypeAlias = MappedFile | LoadedFile


def open_array(origin: Origin, *, mapped: bool) -> np.ndarray:
    """The read-only array in a file, once its header and its length agree with the manifest."""
    contents: StoreFile
    with origin.path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_header(file, size, origin)
        offset = file.tell()
        if mapped:
            contents = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ, **_MAP_OPTIONS)
            _mapped_files.add(contents)
        else:
            contents = LoadedFile(size)
            file.seek(0)
            file.readinto(contents)
    contents.origin = origin
    array = np.ndarray(origin.entry.shape, origin.entry.dtype, contents, offset)
    array.flags.writeable = False
    return array


def _check_header(file: BufferedReader, size: int, origin: Origin) -> None:
    entry = origin.entry
    try:
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError("it is not of version 1.0")
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
    except OSError:
        raise
    except Exception as error:  # NumPy parses a header as Python, which can fail in many ways.
        raise ValueError(
            f"{origin.path} is truncated or damaged: its header cannot be read ({error}); {REMEDY}"
        ) from None
    if (dtype, shape, fortran_order) != (stored_dtype(entry.dtype), entry.shape, False):
        order = " in Fortran order" if fortran_order else ""
        raise ValueError(
            f"{origin.path} holds {describe(entry._replace(dtype=dtype, shape=shape))}{order}, "
            f"and the manifest says {describe(entry)}; {REMEDY}"
        )
    if size != file.tell() + _data_bytes(entry):
        raise ValueError(
            f"{origin.path} is truncated or damaged: it has {size} bytes, and its header calls "
            f"for {file.tell() + _data_bytes(entry)}; {REMEDY}"
        )


def _data_bytes(entry: FileEntry) -> int:
    return math.prod(entry.shape) * entry.dtype.itemsize


def file_behind(array: object) -> StoreFile | None:
    """The file of a store that `array` is a view of, if it is one."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, (MappedFile, LoadedFile)) else None


def origin_of(array: Any) -> Origin | None:
    """The file of a store, if `array` is the whole of it, mapped, and in its order."""
    file = file_behind(array)
    if not isinstance(file, MappedFile) or not array.flags.c_contiguous:
        return None
    entry = file.origin.entry
    return file.origin if (array.shape, array.dtype) == (entry.shape, entry.dtype) else None


def checksum_of(file: StoreFile) -> int:
    contents = memoryview(file)
    offset = len(contents) - _data_bytes(file.origin.entry)
    return zlib.crc32(contents[:offset], zlib.crc32(contents[offset:]))
