"""The graph, its sets and its schema, and the kinds of graph that know more."""
