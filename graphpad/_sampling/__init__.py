"""Neighbour sampling from one large graph. The same code runs in NumPy and under `jit`."""
