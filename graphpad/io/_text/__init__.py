"""Delimited text, which pandas parses a block at a time."""
