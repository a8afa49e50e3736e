"""Batches from a stream of graphs, which may be endless."""
