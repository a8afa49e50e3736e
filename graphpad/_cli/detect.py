"""Working out what a path holds."""

import re
from pathlib import Path
from typing import Any

from .._data.dataset import Dataset, dataset_of_graph
from .._data.store.manifest import MANIFEST
from ..io._atoms import ase_files, xyz
from ..io._ogb import read as ogb
from ..io._records.files import read_records
from ..io._shared.files import COMPRESSED, MAX_UNPACKED_BYTES, Files, PathLike
from ..io._shared.names import key_of
from ..io._shared.parquet import Parquet, is_parquet
from ..io._tables.opening import tables_called
from ..io._tables.read import read_tables
from ..io._tables.relational import read_relational
from ..io._tu import TU_FILE, read_tu

_EDGE_LIST = rf".*\.(?:csv|tsv|txt|edges|edgelist){COMPRESSED}"
_TABLES = ("nodes", "edges", "graphs")


def detect(path: PathLike) -> str:
    """The format: `"store"`, `"tu"`, `"ogb"`, `"records"`, `"xyz"`, `"ase"` or `"tables"`."""
    path = Path(path)
    if (path / MANIFEST).exists():
        return "store"
    files = Files(path, MAX_UNPACKED_BYTES)
    is_file = files.names == [""]
    if is_parquet(path.name):
        names = Parquet(files).schema.names if is_file else []
        return "records" if "first_id" in map(key_of, names) else "tables"
    if re.search(rf"\.(?:jsonl|ndjson){COMPRESSED}\Z", path.name, re.I):
        return "records"
    if path.is_file() and re.search(rf"{xyz.XYZ_SUFFIX}\Z", path.name, re.I):
        return "xyz"
    if path.is_file() and path.suffix.lower() in ase_files.ASE_SUFFIXES:
        return "ase"
    if files.find(TU_FILE):
        return "tu"
    if ogb.holds_ogb(files):
        return "ogb"
    if tables_called(files, "nodes") or tables_called(files, "edges"):
        return "tables"
    if is_file and re.fullmatch(TU_FILE, path.name, re.I):
        raise ValueError(f"cannot tell the format of {path}; for a TU data set, give its folder")
    if is_file and re.fullmatch(_EDGE_LIST, path.name, re.I):
        return "tables"
    raise ValueError(
        f"cannot tell the format of {path}. Expected a store (with {MANIFEST}), a TU or OGB folder "
        "or zip, records (.jsonl or .parquet), atoms (.xyz, .extxyz, .db or .traj), an edge list "
        "(.csv), or a folder or zip with nodes.csv and edges.csv. For tables with other names, "
        "give --edges, and for tables that refer to each other, --keys and --references."
    )


def read(path: PathLike, kind: str, /, **options: Any) -> Dataset:
    """Read `path` in the format `kind`, with that reader's `options`."""
    if kind == "store":
        return Dataset.open(path)
    if kind == "records":
        return dataset_of_graph(read_records(path, **options))
    if kind == "xyz":
        return xyz.read_xyz(path, **options)
    if kind == "ase":
        return ase_files.read_ase(path, **options)
    if kind == "relational":
        given = {name: Path(path, table) for name, table in options.pop("tables", {}).items()}
        return read_relational(given or path, **options)
    if kind == "tables":
        files = Files(path, options.get("max_unpacked_bytes", MAX_UNPACKED_BYTES))
        tables = {name: _table(files, name, options.pop(name, None)) for name in _TABLES}
        if not any(tables.values()):
            tables["edges"] = files.path  # It is an edge list, or the parts of one.
        if tables["edges"] is None and len(files.names) > sum(map(bool, tables.values())):
            raise ValueError(f"{path} needs an edges.csv or edges.parquet; name another in --edges")
        return read_tables(tables.pop("nodes"), tables.pop("edges"), **tables, **options)
    return {"tu": read_tu, "ogb": ogb.read_ogb}[kind](path, **options)  # type: ignore[operator]


def _table(files: Files, table: str, given: str | None) -> Path | None:
    if given is not None:
        return files.path / given
    found = tables_called(files, table)
    if len(found) > 1:
        raise ValueError(
            f"{files.path} has several tables of {table}, {found}; name one in --{table}"
        )
    return files.path / found[0] if found else None
