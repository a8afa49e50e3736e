"""Graphs and their columns. Only this package knows where a graph keeps its arrays."""
