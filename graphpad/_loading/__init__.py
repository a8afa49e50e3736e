"""Delivering batches, on the host and inside compiled loops."""
