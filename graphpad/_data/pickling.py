"""A dataset as plain values, for pickling.

A memory-mapped array is pickled as its file's name, so worker processes map it too.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._core.arrays import Array
from .._core.graphs.schema import schema_of_skeleton
from .._core.tables.columns import GraphColumns
from .._core.tables.table import Table
from .contents import DatasetContents
from .metadata.info import arrays_of, vector_of
from .metadata.metadata import Metadata
from .metadata.row_splits import RowSplit
from .searched import EdgeSearch
from .store.checks import check_files
from .store.manifest import FileEntry
from .store.npy import Origin, origin_of
from .store.reader import map_again


def to_state(contents: DatasetContents) -> dict[str, Any]:
    columns, metadata = contents.columns, contents.metadata
    table = columns.table
    return {
        "skeleton": table.schema.skeleton,
        "sizes": table.sizes,
        "starts": columns.starts,
        "own_starts": columns.own_starts,
        "columns": [_to_reference(column) for column in table.columns],
        "widths": table.widths,
        "splits": metadata.splits,
        "info": {
            name: [_to_reference(array) for array in arrays_of(vector)]
            for name, vector in metadata.info.items()
        },
        "attrs": metadata.attrs,
        "source_ids": metadata.source_ids,
        "row_splits": {name: tuple(split) for name, split in metadata.row_splits.items()},
        "search": metadata.search and (metadata.search.to_json(), metadata.search.counts),
    }


def from_state(state: Mapping[str, Any]) -> DatasetContents:
    schema, columns = schema_of_skeleton(state["skeleton"]), _from_references(state["columns"])
    table = Table(schema, state["sizes"], columns, state["widths"], local=True)
    info = {name: vector_of(_from_references(x)) for name, x in state["info"].items()}
    row_splits = {name: RowSplit(*split) for name, split in state["row_splits"].items()}
    attrs, source_ids = state["attrs"], state["source_ids"]
    search = EdgeSearch.from_json(*state["search"]) if state["search"] else None
    metadata = Metadata(state["splits"], info, attrs, source_ids, row_splits, search)
    return DatasetContents(GraphColumns(table, state["starts"], state["own_starts"]), metadata)


def _to_reference(column: Array) -> Array | dict[str, Any]:
    """Plain values that name the file, if `column` is a whole mapped one; otherwise `column`."""
    origin = origin_of(column)
    if origin is None:
        check_files([column])  # It may be a part of a file, which the pickle then copies.
        return column
    return {"folder": str(origin.folder), "verify": origin.verify, **origin.entry.to_json()}


def _from_references(items: Iterable[Array | dict[str, Any]]) -> list[Array]:
    """The way back from `_to_reference`, for all columns of a dataset."""
    items = list(items)
    origins = [
        Origin(Path(item["folder"]), FileEntry.from_json(item), item["verify"])
        for item in items
        if isinstance(item, dict)
    ]
    mapped = iter(map_again(origins))
    return [next(mapped) if isinstance(item, dict) else item for item in items]
