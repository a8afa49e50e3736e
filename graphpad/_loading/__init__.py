"""Datasets, and the planning and running of epochs."""
