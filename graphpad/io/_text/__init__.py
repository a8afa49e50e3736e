"""Delimited text, parsed block by block with NumPy's C reader."""
