"""What a path holds. Each member has a tidy name, and the name that it is stored under."""

import os
import re
import zipfile
from pathlib import Path

_DEEPEST = 4  # as in "download/name/split/scheme/train.csv"


def enclosing_zip(path: Path) -> Path | None:
    """The zip that `path` is, or leads into."""
    for step in (path, *path.parents):
        if step.suffix.lower() == ".zip" and step.is_file():
            return step
    return None


def members_on_disk(path: Path) -> dict[str, str]:
    """The files in a folder. A single file has the empty name."""
    if path.is_dir():
        return _without_litter(_walk(path))
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    return {"": ""}


def members_of_zip(archive: Path, path: Path) -> dict[str, str]:
    """The members at or below `path`, by their names from there."""
    try:
        with zipfile.ZipFile(archive) as file:
            members = _without_litter([i.filename for i in file.infolist() if not i.is_dir()])
    except zipfile.BadZipFile as error:
        with archive.open("rb") as stored:
            refuse_lfs_pointer(stored.read(64), str(archive))
        raise ValueError(f"{archive} is truncated, or is no zip: {error}") from error
    if path == archive:
        return members
    inside = path.relative_to(archive).as_posix() + "/"
    found = {
        name[len(inside) :]: member
        for name, member in members.items()
        if (name + "/").lower().startswith(inside.lower())
    }
    if not found:
        raise FileNotFoundError(f"{path} does not exist; {archive} holds {list(members)[:10]}")
    return found


def _without_litter(names: list[str]) -> dict[str, str]:
    members = {}
    for name in sorted(names):
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
        if not any(part.startswith(".") or part == "__MACOSX" for part in parts):
            members["/".join(parts)] = name
    return members


def _walk(folder: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        relative = Path(parent).relative_to(folder)
        folders[:] = [f for f in folders if len(relative.parts) < _DEEPEST and f[0] != "."]
        names += [(relative / name).as_posix() for name in files]
    return names


def refuse_lfs_pointer(start: bytes, label: str) -> None:
    """Raise if a file's first bytes show that Git has not fetched it."""
    if start.startswith(b"version https://git-lfs."):
        raise ValueError(f"{label} is a Git LFS pointer, and not the data; run git lfs pull")
