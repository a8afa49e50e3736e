"""Working out what a path holds, and reading it."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._data.dataset import Dataset, dataset_of_graph
from .._data.store.manifest import MANIFEST
from ..io._atoms.ase_files import ASE_SUFFIXES, read_ase
from ..io._atoms.xyz import XYZ_SUFFIX, read_xyz
from ..io._ogb.read import holds_ogb, read_ogb
from ..io._records.read import read_records
from ..io._shared.files import COMPRESSED, MAX_UNPACKED_BYTES, Files, PathLike
from ..io._shared.names import key_of
from ..io._shared.parquet import Parquet, is_parquet
from ..io._tables.opening import tables_called
from ..io._tables.read import read_tables
from ..io._tables.relational import read_relational
from ..io._tu import TU_FILE, read_tu

ATOM_FORMATS = ("xyz", "ase")

_EDGE_LIST = rf".*\.(?:csv|tsv|txt|edges|edgelist){COMPRESSED}"


def detect_format(path: PathLike) -> str:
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
    if path.is_file() and re.search(rf"{XYZ_SUFFIX}\Z", path.name, re.I):
        return "xyz"
    if path.is_file() and path.suffix.lower() in ASE_SUFFIXES:
        return "ase"
    if files.find(TU_FILE):
        return "tu"
    if holds_ogb(files):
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


def read_format(source: PathLike, kind: str, /, **options: Any) -> Dataset:
    """Read `source` in the format `kind`, with that reader's `options`."""
    readers: dict[str, Callable[..., Dataset]] = {
        "store": Dataset.open,
        "tu": read_tu,
        "ogb": read_ogb,
        "xyz": read_xyz,
        "ase": read_ase,
        "records": _records_at,
        "tables": _tables_at,
        "relational": _relational_at,
    }
    return readers[kind](source, **options)


def _records_at(path: PathLike, **options: Any) -> Dataset:
    return dataset_of_graph(read_records(path, **options))


def _relational_at(
    path: PathLike, tables: Mapping[str, str] | None = None, **options: Any
) -> Dataset:
    paths = {name: Path(path, table) for name, table in (tables or {}).items()}
    return read_relational(paths or path, **options)


def _tables_at(path: PathLike, **options: Any) -> Dataset:
    files = Files(path, options.get("max_unpacked_bytes", MAX_UNPACKED_BYTES))
    nodes = _table(files, "nodes", options.pop("nodes", None))
    edges = _table(files, "edges", options.pop("edges", None))
    graphs = _table(files, "graphs", options.pop("graphs", None))
    num_found = sum(table is not None for table in (nodes, edges, graphs))
    if not num_found:
        edges = files.path  # It is an edge list, or the parts of one.
    if edges is None and len(files.names) > num_found:
        raise ValueError(f"{path} needs an edges.csv or edges.parquet; name another in --edges")
    return read_tables(nodes, edges, graphs=graphs, **options)


def _table(files: Files, table: str, given: str | None) -> Path | None:
    if given is not None:
        return files.path / given
    found = tables_called(files, table)
    if len(found) > 1:
        raise ValueError(
            f"{files.path} has several tables of {table}, {found}; name one in --{table}"
        )
    return files.path / found[0] if found else None
