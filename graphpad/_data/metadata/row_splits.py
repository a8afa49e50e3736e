"""Splits of the nodes of one large graph, such as its training nodes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..._core.arrays import describe, read_only
from ..._core.features.index import Index
from ..._core.graphs.graph import Graph
from ..._core.graphs.sets import NodeSet
from ..._core.tables.table import Table
from ..row_order import why_rows_may_have_moved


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


def refuse_row_splits(splits: Mapping[str, RowSplit], result: str) -> None:
    """Raise if there are any, for a `result` that has several graphs."""
    if splits:
        raise ValueError(
            f"the splits {list(splits)} list nodes, and {result} cannot have them, because it has "
            "several graphs. Remove them with data.replace(splits={}). To take them along, make "
            "them bool features first."
        )


def check_rows_stay(splits: Mapping[str, RowSplit], before: Table, after: Table) -> None:
    """Raise unless the splits' rows are still where they were before a user's function ran."""
    for into in dict.fromkeys(split.into for split in splits.values()):
        if reason := why_rows_may_have_moved(into, before, after):
            names = [name for name, split in splits.items() if split.into == into]
            raise ValueError(
                f'the splits {names} list rows of "{into}", and after the function {reason}. If '
                "each row has kept its number, pass splits=data.splits to map. Otherwise pass the "
                "new splits, or use gp.select, which renumbers them."
            )


def edit_with_splits(
    edit: Callable[[Graph], Graph], graph: Graph, splits: Mapping[str, RowSplit]
) -> tuple[Graph, dict[str, Index]]:
    """The edited graph and its splits, which go through the edit as sets that point at rows."""
    prefix = "/".join(["split", *graph.sets])  # No set has a name as long as this.
    carriers = {
        prefix + name: NodeSet(len(split.rows), Index(split.rows, split.into))
        for name, split in splits.items()
    }
    edited = edit(graph.replace(sets={**graph.sets, **carriers}))
    renumbered = {name: edited.sets[prefix + name].features for name in splits}
    return edited.replace(sets={name: edited.sets[name] for name in graph.sets}), renumbered
