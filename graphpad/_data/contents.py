"""What a `Dataset` holds. The edits, the pickles and the pytree all work on this."""

import dataclasses
import functools
import json

from .._core.arrays import is_traced
from .._core.checks.spec import table_spec
from .._core.graphs.schema import GLOBALS
from .._core.tables.columns import GraphColumns
from .._core.tables.table import total_rows_by_axis
from .metadata.info import arrays_of
from .metadata.metadata import Metadata
from .searched import SearchedColumns
from .store.checks import check_before_reading, check_rows, describe_damage


@dataclasses.dataclass(frozen=True, eq=False)
class DatasetContents:
    """The stored columns of some graphs, and what else is known of them."""

    columns: GraphColumns
    metadata: Metadata

    @functools.cached_property
    def all_columns(self) -> GraphColumns:
        """The columns with any edges that are not stored."""
        search = self.metadata.search
        return self.columns if search is None else SearchedColumns(self.columns, search)

    @functools.cached_property
    def verified_columns(self) -> GraphColumns:
        """`all_columns`, once the files behind them have been checked."""
        check_before_reading(self.columns.table.columns)
        return self.all_columns


def validate_contents(contents: DatasetContents) -> None:
    """Check every index, and read every file of a store again."""
    metadata = contents.metadata
    arrays = [*contents.columns.table.arrays(), *metadata.splits.values()]
    arrays += [split.rows for split in metadata.row_splits.values()]
    for vector in metadata.info.values():
        arrays += arrays_of(vector)
    damage = describe_damage(arrays)
    try:
        for first, table in contents.columns.chunks():
            check_rows(table, first)
    except ValueError as error:
        if not damage:
            raise
        raise ValueError(f"{error}. {damage}") from None
    if damage:
        raise ValueError(damage)


def describe_contents(contents: DatasetContents) -> str:
    """The `repr` of a dataset."""
    table, metadata = contents.all_columns.table, contents.metadata
    sizes = table.sizes.values()
    if is_traced(*sizes) or not all(hasattr(array, "sum") for array in sizes):
        return f"Dataset({table.schema})"
    rows = {a: n for a, n in sorted(total_rows_by_axis(table).items()) if a != GLOBALS}
    splits = [*metadata.splits, *metadata.row_splits]
    named = {"splits": splits, "info": metadata.info, "attrs": json.loads(metadata.attrs)}
    head = [f"graphs={table.num_graphs}", f"rows={rows}"]
    head += [f"{kind}={list(names)}" for kind, names in named.items() if names]
    if search := metadata.search:
        head.append(f'"{search.names.edges}" searched for within {search.cutoff}')
    lines = [f"  {label}: {leaf}" for label, leaf in table_spec(table).leaves.items()]
    return "\n".join([f"Dataset({', '.join(head)},", *lines, ")"])
