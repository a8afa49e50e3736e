"""Readers for graph data sets, and a writer for the store."""

from ._ogb import read_ogb
from ._record_files import read_records
from ._records import RecordSchema
from ._tables import read_relational, read_tables
from ._tu import read_tu
from ._writer import StoreWriter
from ._xyz import read_xyz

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
