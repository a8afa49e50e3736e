"""Datasets, their transforms, and the store."""
