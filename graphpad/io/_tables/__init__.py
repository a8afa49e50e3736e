"""Graphs from a table of nodes and a table of edges."""

from .read import read_tables

__all__ = ["read_tables"]
