"""Graphs as columns, which is the form that all batching works on."""
