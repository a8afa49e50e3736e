"""A dataset as a pytree. Users' checkpoints hold these children, in this order."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._core.graphs.schema import GLOBALS, Schema
from .._core.tables.columns import GraphColumns
from .._core.tables.table import Table
from .contents import DatasetContents
from .metadata.metadata import Metadata
from .store.checks import check_files


def flatten_contents(contents: DatasetContents) -> tuple[tuple[Any, ...], Schema]:
    """Few datasets have `own_starts`, and checkpoints of the others have no such child."""
    columns, metadata = contents.columns, contents.metadata
    check_files(columns.table.columns)  # JAX may copy them.
    if metadata.search is not None:  # It needs the edges as arrays.
        columns = GraphColumns(contents.all_columns.gather())
    table = columns.table
    children = table.sizes, columns.starts, table.columns, table.widths, metadata.splits
    if columns.own_starts:
        return (*children, columns.own_starts), table.schema
    return children, table.schema


def unflatten_contents(schema: Schema, children: Iterable[Any]) -> DatasetContents:
    """JAX knows nothing of the original dataset, so the result must not pass for one."""
    sizes, starts, columns, widths, splits, *own_starts = children
    table = Table(schema, sizes, columns, widths, local=True)
    unknown = np.broadcast_to(np.int32(-1), np.shape(sizes[GLOBALS]))
    metadata = Metadata(splits, source_ids=unknown)
    return DatasetContents(GraphColumns(table, starts, *own_starts), metadata)
