"""Records: the nodes and edges of a typed graph in one flat table."""
