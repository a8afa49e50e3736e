"""New datasets from old ones."""
