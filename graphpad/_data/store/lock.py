"""One writer to a folder at a time.

A writer takes the operating system's lock, which ends with its process. Some file systems have no
such locks, for some or all of their clients. So each writer also leaves a *claim*, which is an
empty file whose name says whose it is, and goes ahead only if it then finds no other.
"""

import contextlib
import errno
import os
import re
import secrets
import socket
import sys
import time
import weakref
from io import FileIO
from pathlib import Path

LOCK_FILE = ".graphpad-lock"

_CLAIM = re.compile(r"\.graphpad-(?P<kind>locked|claimed)-[0-9a-f]+-(?P<pid>\d+)-(?P<host>.*)")
_ATTEMPTS = 4
_open_files = weakref.WeakSet[FileIO]()
_own_claims = weakref.WeakValueDictionary[str, "FolderLock"]()


def _close_in_child() -> None:
    """A forked worker shares its parent's locks, and would keep them if the parent were killed."""
    for file in list(_open_files):
        file.close()


if sys.platform == "win32":
    import msvcrt

    def _lock(file: FileIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

    def _has_ended(pid: int) -> bool:
        return False  # Here `os.kill` cannot ask without sending a signal.

else:
    import fcntl

    def _lock(file: FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _has_ended(pid: int) -> bool:
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    os.register_at_fork(after_in_child=_close_in_child)


class FolderLock:
    """The right to write to a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / LOCK_FILE
        self._file: FileIO | None = None
        self._claim: Path | None = None
        self._acquired = False

    @property
    def is_held(self) -> bool:
        """It is false in a forked worker, and once someone else has removed the claim."""
        is_open = self._file is not None and not self._file.closed
        return self._acquired and is_open and self._claim is not None and self._claim.exists()

    def acquire(self) -> None:
        """Take the lock, or raise a `BlockingIOError`. In either case, call `release` later."""
        is_locked = self._take_system_lock()
        kind = "locked" if is_locked else "claimed"
        name = f".graphpad-{kind}-{secrets.token_hex(6)}-{os.getpid()}-{_this_host()}"
        self._claim = self._folder / name
        _own_claims[name] = self
        for _ in range(_ATTEMPTS):
            self._claim.touch()
            rival = self._rival(is_locked)
            if rival is None:
                self._acquired = True
                return
            # Two writers that start together see each other. The first to come back then wins.
            self._claim.unlink()
            time.sleep(secrets.randbelow(30) / 1000)
        assert rival is not None, "there is at least one attempt"
        raise self._refusal(
            f", as process {rival['pid']} on {rival['host']}",
            f". If that process has ended, delete {self._folder / rival[0]}",
        )

    def release(self) -> None:
        """Give the lock up. This may be called at any time, and more than once."""
        if self._file is None or self._file.closed:
            return
        if self.is_held:
            self._acquired = False
            with contextlib.suppress(OSError):  # Windows cannot remove an open file.
                self._path.unlink()
        if self._claim is not None:
            with contextlib.suppress(OSError):
                self._claim.unlink()
        self._file.close()

    def _take_system_lock(self) -> bool:
        """Whether the file system has locks."""
        while True:
            self._file = file = FileIO(self._path, "a")
            weakref.finalize(self, file.close)
            _open_files.add(file)
            try:
                _lock(file)
            except (BlockingIOError, PermissionError):
                raise self._refusal(", in this process or another") from None
            except (AttributeError, OSError):
                return False
            # The last holder removes the file, perhaps after this one opened it. Then try again.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), self._path.stat()):
                    return True
            file.close()

    def _rival(self, is_locked: bool) -> re.Match[str] | None:
        """Another writer's claim. Those of writers that are known to have ended are removed."""
        for path in list(self._folder.iterdir()):
            claim = _CLAIM.fullmatch(path.name)
            if claim is None or path == self._claim:
                continue
            has_lost_its_lock = is_locked and claim["kind"] == "locked"
            if not (has_lost_its_lock or _is_abandoned(claim)):
                return claim
            path.unlink(missing_ok=True)
        return None

    def _refusal(self, where: str, remedy: str = "") -> BlockingIOError:
        return BlockingIOError(
            errno.EAGAIN,
            f"{self._folder} is locked, because another writer is saving to it{where}. Wait for "
            f"that one to finish, close it, or save to another folder{remedy}",
        )


def _this_host() -> str:
    return re.sub(r"[^\w.-]", "_", socket.gethostname())[:64]


def _is_abandoned(claim: re.Match[str]) -> bool:
    """Only the machine that made a claim can tell."""
    if claim["host"] != _this_host():
        return False
    pid = int(claim["pid"])
    return claim[0] not in _own_claims if pid == os.getpid() else _has_ended(pid)
