"""Working out what a path holds."""

import re
from pathlib import Path
from typing import Any

from .._data.dataset import Dataset
from .._data.store.manifest import MANIFEST
from . import _ogb, _tu, _xyz
from ._files import Files, PathLike
from ._record_files import read_records
from ._tables import read_tables

_TABLE = r"\.(?:csv|tsv|txt|parquet|pq)"


def detect(path: PathLike) -> str:
    """The format: `"store"`, `"tu"`, `"ogb"`, `"records"`, `"xyz"` or `"tables"`."""
    path = Path(path)
    if (path / MANIFEST).exists():
        return "store"
    files = Files(path, 0)
    if path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".parquet", ".pq")):
        return "records"
    if path.is_file() and re.search(rf"{_xyz.SUFFIX}\Z", path.name, re.I):
        return "xyz"
    if files.find(_tu.MARK):
        return "tu"
    if files.find(_ogb.MARK):
        return "ogb"
    if path.is_dir() and files.find(f"(?:nodes|edges){_TABLE}"):
        return "tables"
    raise ValueError(
        f"cannot tell the format of {path}. Expected a store (with {MANIFEST}), a TU or OGB folder "
        "or zip, records (.jsonl or .parquet), atoms (.xyz or .extxyz), or a folder with nodes.csv "
        "and edges.csv"
    )


def read(path: PathLike, kind: str, /, **options: Any) -> Dataset:
    """Read `path` in the format `kind`, with that reader's `options`."""
    if kind == "store":
        return Dataset.open(path)
    if kind == "records":
        return Dataset(read_records(path, **options))
    if kind == "xyz":
        return _xyz.read_xyz(path, **options)
    if kind == "tables":
        files = Files(path, 0)
        for name in ("nodes", "edges", "graphs"):
            found = [match.string for match in files.find(name + _TABLE)]
            if len(found) > 1 or (not found and name != "graphs"):
                raise ValueError(f"{path} needs one {name}.csv or {name}.parquet, and has {found}")
            options[name] = Path(path) / found[0] if found else None
        return read_tables(options.pop("nodes"), options.pop("edges"), **options)
    return {"tu": _tu.read_tu, "ogb": _ogb.read_ogb}[kind](path, **options)  # type: ignore[operator]
