"""Readers for graph data sets, and a writer for the store."""

from ._atoms.xyz import read_xyz
from ._ogb.read import read_ogb
from ._records.read import read_records
from ._records.schema import RecordSchema
from ._tables.read import read_tables
from ._tables.relational import read_relational
from ._tu import read_tu
from ._writer import StoreWriter

__all__ = [
    "RecordSchema",
    "StoreWriter",
    "read_ogb",
    "read_records",
    "read_relational",
    "read_tables",
    "read_tu",
    "read_xyz",
]
