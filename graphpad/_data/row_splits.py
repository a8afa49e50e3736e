"""Splits of the nodes of one large graph, such as its training nodes."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, describe, read_only
from .._core.index import Index
from .._core.table import Table


class RowSplit(NamedTuple):
    """Row numbers in the node set `into`, as int32. Only a dataset of one graph has these."""

    into: str
    rows: np.ndarray


def checked_row_split(name: str, index: Index, table: Table | None) -> RowSplit:
    """A split that a user gave for the graphs of `table`. A writer has no table."""
    if table is None:
        raise TypeError(f'the split "{name}" lists rows; add it afterwards, with Dataset.replace')
    node_sets = [own for own in table.schema.sets if own not in table.schema.edge_sets]
    if index.into not in node_sets:
        raise ValueError(
            f'the split "{name}" points into "{index.into}", and the node sets are {node_sets}; '
            "keep a split of edges as a bool feature"
        )
    own, rows = np.asarray(table.sizes[index.into]), np.array(index.values)
    if len(own) != 1:
        raise ValueError(
            f'the split "{name}" is an Index, and only a dataset of one graph has splits of rows; '
            f"this one has {len(own)} graphs, so keep the split as a bool feature"
        )
    if rows.ndim != 1:
        raise TypeError(f'the split "{name}" must be a vector of rows, got {describe(rows)}')
    stray = rows[(rows < 0) | (rows >= own[0])]
    if stray.size:
        raise IndexError(f'the split "{name}" has row {stray[0]}, but "{index.into}" has {own[0]}')
    return RowSplit(index.into, read_only(rows))


def surviving_splits(
    splits: Mapping[str, RowSplit], before: Mapping[str, Array], after: Mapping[str, Array]
) -> dict[str, RowSplit]:
    """Those whose set lost no rows in an edit that changed the sizes from `before` to `after`."""
    kept = {
        name: split
        for name, split in splits.items()
        if split.into in after and after[split.into][0] >= before[split.into][0]
    }
    warn_of_dropped([name for name in splits if name not in kept], "their set has lost rows")
    return kept


def warn_of_dropped(names: list[str], reason: str) -> None:
    if names:
        warnings.warn(
            f"the splits {names} list rows, and are left out of the result because {reason}. To "
            "take them along, make them bool features first, and remove them with "
            "data.replace(splits={}).",
            stacklevel=5,
        )
