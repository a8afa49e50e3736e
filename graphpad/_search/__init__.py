"""Finding pairs of nearby points, on the host and in compiled code."""
