"""From a sampler's arguments to its recipe and its indexes. This runs once, on the host."""
