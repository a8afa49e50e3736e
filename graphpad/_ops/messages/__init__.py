"""`propagate`: a message for each edge, made and reduced one block of edges at a time."""
