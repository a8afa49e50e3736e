"""The searches in compiled code."""
