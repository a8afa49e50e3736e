"""PyTorch Geometric's objects.

On the way in, every source is first read as `Collated` columns: one object by `objects`, a `Batch`
by `batches`, and a dataset by `datasets`. Then `placing` decides for all graphs at once which set
owns each column, and builds the graph. `export` is the way out.
"""

from .convert import from_pyg
from .export import to_pyg

__all__ = ["from_pyg", "to_pyg"]
