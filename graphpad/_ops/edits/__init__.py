"""Adding, dropping, merging and ordering a graph's rows."""
