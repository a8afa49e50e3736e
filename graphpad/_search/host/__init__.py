"""The searches on the host."""
