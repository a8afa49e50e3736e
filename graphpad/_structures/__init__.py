"""Graphs, ragged and sparse arrays, and their descriptions."""
