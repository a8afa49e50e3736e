"""A dataset as plain values, for pickling.

A memory-mapped array is pickled as its file's name, so worker processes map it too.
"""

from collections.abc import Mapping
from typing import Any

from .._core.graphs.schema import schema_of_skeleton
from .._core.tables.columns import GraphColumns
from .._core.tables.table import Table
from .metadata.info import arrays_of, vector_of
from .metadata.metadata import Metadata
from .metadata.row_splits import RowSplit
from .searched import EdgeSearch
from .store.reader import from_references, to_reference


def to_state(columns: GraphColumns, metadata: Metadata) -> dict[str, Any]:
    table = columns.table
    return {
        "skeleton": table.schema.skeleton,
        "sizes": table.sizes,
        "starts": columns.starts,
        "own_starts": columns.own_starts,
        "columns": [to_reference(column) for column in table.columns],
        "widths": table.widths,
        "splits": metadata.splits,
        "info": {
            name: [to_reference(array) for array in arrays_of(vector)]
            for name, vector in metadata.info.items()
        },
        "attrs": metadata.attrs,
        "source_ids": metadata.source_ids,
        "row_splits": {name: tuple(split) for name, split in metadata.row_splits.items()},
        "search": metadata.search and (metadata.search.to_json(), metadata.search.counts),
    }


def from_state(state: Mapping[str, Any]) -> tuple[GraphColumns, Metadata]:
    schema, columns = schema_of_skeleton(state["skeleton"]), from_references(state["columns"])
    table = Table(schema, state["sizes"], columns, state["widths"], local=True)
    info = {name: vector_of(from_references(x)) for name, x in state["info"].items()}
    row_splits = {name: RowSplit(*split) for name, split in state["row_splits"].items()}
    attrs, source_ids = state["attrs"], state["source_ids"]
    search = EdgeSearch.from_json(*state["search"]) if state["search"] else None
    metadata = Metadata(state["splits"], info, attrs, source_ids, row_splits, search)
    return GraphColumns(table, state["starts"], state["own_starts"]), metadata
