"""PyTorch Geometric's objects.

On the way in, every source is first read as `Collated` columns: one object by `objects`, a `Batch`
by `batches`, and a dataset by `datasets`. Then `placing` builds the graph from all of them at once.
`owners` decides which set owns an attribute, and `export` is the way out.
"""

from .convert import from_pyg
from .export import to_pyg

__all__ = ["from_pyg", "to_pyg"]
