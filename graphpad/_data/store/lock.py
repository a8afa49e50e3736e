"""One writer to a folder at a time, by a lock that the operating system holds."""

import contextlib
import errno
import os
import sys
import warnings
import weakref
from io import FileIO
from pathlib import Path

LOCK_FILE = ".graphpad-lock"

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_open_files = weakref.WeakSet[FileIO]()


def _close_in_child() -> None:
    """A forked worker shares its parent's locks, and would keep them if the parent were killed."""
    for file in list(_open_files):
        file.close()


if sys.platform == "win32":
    import msvcrt

    def _lock(file: FileIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(file: FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    os.register_at_fork(after_in_child=_close_in_child)


class FolderLock:
    """The right to write to a folder. It ends with its process, so it is never stale."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LOCK_FILE
        self._file: FileIO | None = None
        self._acquired = False

    @property
    def is_held(self) -> bool:
        return self._acquired and self._file is not None and not self._file.closed

    def acquire(self) -> None:
        """Take the lock, or raise a `BlockingIOError` at once."""
        while not self._acquired:
            self.release()
            self._file = FileIO(self._path, "a")
            weakref.finalize(self, self._file.close)
            _open_files.add(self._file)
            self._lock_or_refuse(self._file)
            # The last holder removes the file, perhaps after this one opened it. Then try again.
            with contextlib.suppress(FileNotFoundError):
                self._acquired = os.path.samestat(os.fstat(self._file.fileno()), self._path.stat())

    def release(self) -> None:
        """Give the lock up. This may be called at any time, and more than once."""
        if self.is_held:
            self._acquired = False
            with contextlib.suppress(OSError):  # Windows cannot remove an open file.
                self._path.unlink()
        if self._file is not None:
            self._file.close()

    def _lock_or_refuse(self, file: FileIO) -> None:
        folder = self._path.parent
        try:
            _lock(file)
        except (BlockingIOError, PermissionError):
            raise BlockingIOError(
                errno.EAGAIN,
                f"{folder} is locked, because another writer is saving to it, in this process or "
                "another. Wait for that one to finish, close it, or save to another folder",
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            warnings.warn(
                f"the file system of {folder} has no locks ({error.strerror}), so make sure "
                "that nothing else saves to this folder at the same time",
                stacklevel=2,
            )
