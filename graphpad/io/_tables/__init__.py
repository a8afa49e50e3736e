"""Graphs from tables of nodes and edges, and from tables that refer to each other."""

from .read import read_tables
from .relational import read_relational

__all__ = ["read_relational", "read_tables"]
