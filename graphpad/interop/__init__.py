"""Converters to and from other libraries, each imported on use."""

from ._ase.atoms import from_ase, to_ase
from ._ase.calculator import to_calculator
from ._jraph.convert import from_jraph, to_jraph
from ._networkx import from_networkx, to_networkx
from ._pyg import from_pyg, to_pyg
from ._pyg import plain_classes as _plain_classes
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
    "to_calculator",
    "to_jraph",
    "to_networkx",
    "to_pyg",
    "to_scipy",
]


def __getattr__(name: str) -> type:
    """Pickles find the subclasses that `to_pyg` makes here, so their module is free to move."""
    if name not in _plain_classes.PLAIN_CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _plain_classes.plain_class(name)
