"""jraph's `GraphsTuple`."""
