"""Converters to and from other libraries, each imported on use."""

from ._ase import from_ase, to_ase
from ._jraph import from_jraph, to_jraph
from ._networkx import from_networkx, to_networkx
from ._pyg import from_pyg, to_pyg
from ._scipy import from_adjacency, from_scipy, to_adjacency, to_scipy

__all__ = [
    "from_adjacency",
    "from_ase",
    "from_jraph",
    "from_networkx",
    "from_pyg",
    "from_scipy",
    "to_adjacency",
    "to_ase",
    "to_jraph",
    "to_networkx",
    "to_pyg",
    "to_scipy",
]
