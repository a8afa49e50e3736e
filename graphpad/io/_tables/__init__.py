"""Graphs from tables of nodes and edges, and from tables that refer to each other."""
