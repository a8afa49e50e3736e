"""Reading and checking the graph and the arguments that a sampler is given."""
