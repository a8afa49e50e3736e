"""What a dataset knows of its graphs, beside their arrays."""
