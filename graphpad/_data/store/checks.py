"""Finding damage in a store's files before it is used, or copied and given new checksums."""

import contextlib
import os
from collections.abc import Iterable, Iterator

import numpy as np

from ..._core.checks.validate import check_compound_columns, check_indices
from ..._core.tables.columns import GraphColumns
from ..._core.tables.table import Table
from .npy import REMEDY, LoadedFile, StoreFile, checksum_of, file_behind


def files_behind(arrays: Iterable[object]) -> list[StoreFile]:
    """The files of stores that `arrays` are views of, once each."""
    return list({id(file): file for file in map(file_behind, arrays) if file is not None}.values())


def describe_damage(arrays: Iterable[object]) -> str:
    """Read the files behind `arrays`, and name those that differ from their checksums, if any."""
    return _describe([file for file in files_behind(arrays) if not _read_and_compare(file)])


def check_files(arrays: Iterable[object]) -> None:
    """Raise if a file behind `arrays` is damaged. One that has passed is not read again."""
    _check([file for file in files_behind(arrays) if not _has_passed(file)])


def check_before_reading(arrays: Iterable[object]) -> None:
    """`check_files` for reading a few rows: once, and not if the store has `verify=False`."""
    _check([file for file in files_behind(arrays) if file.origin.verify and file.passed_at is None])


def _check(files: list[StoreFile]) -> None:
    if damaged := [file for file in files if not _read_and_compare(file)]:
        raise ValueError(_describe(damaged))


def _has_passed(file: StoreFile) -> bool:
    return file.passed_at is not None and file.passed_at == _modified_at(file)


def _read_and_compare(file: StoreFile) -> bool:
    recorded, modified_at = file.origin.entry.crc32, _modified_at(file)
    matches = recorded is None or recorded == checksum_of(file)
    file.passed_at = modified_at if matches else None
    return matches


def _modified_at(file: StoreFile) -> int:
    """A mapping shows whatever is written to its file later, until a save removes that file."""
    if isinstance(file, LoadedFile):
        return 0
    try:
        return os.stat(file.path).st_mtime_ns
    except OSError:
        return 0


def _describe(damaged: list[StoreFile]) -> str:
    paths = list(dict.fromkeys(str(file.origin.path) for file in damaged))
    if not paths:
        return ""
    if len(paths) == 1:
        return f"{paths[0]} is damaged: it does not match its checksum; {REMEDY}."
    return f"{', '.join(paths)} are damaged: they do not match their checksums; {REMEDY}."


def checked_chunks(
    columns: GraphColumns, most_graphs: int | None = None, most_bytes: int | None = None
) -> Iterator[tuple[int, Table]]:
    """`columns.chunks`, with the checksums and the indices of a store checked."""
    check_files(columns.table.columns)
    for first, table in columns.chunks(most_graphs, most_bytes):
        if stored_indices(columns):
            with _naming_the_damage(columns):
                check_rows(table, first)
        yield first, table


def check_columns(columns: GraphColumns) -> None:
    """Check the indices and the checksums of whichever columns are a store's."""
    if len(columns) == 1:
        check_one_graph(columns, 0)
    else:
        check_graphs(columns)
    check_files(columns.table.columns)


def check_one_graph(columns: GraphColumns, graph: int) -> None:
    """`check_graphs` for one graph, with no copy unless its indices are faulty."""
    table = columns.stored.table
    for number in stored_indices(columns):
        _, axis, into = table.schema.columns[number]
        start = columns.starts_of_column(number).item(graph)
        indices = table.columns[number][start : start + table.sizes[axis].item(graph)]
        limit = table.sizes[str(into)].item(graph)
        # As unsigned integers, negative indices are too large as well.
        strays = indices.size and indices.view(np.uint32).max() >= limit
        if strays or table.schema.compounds:
            check_graphs(columns, np.array([graph]))
            return


def check_graphs(columns: GraphColumns, ids: np.ndarray | None = None) -> None:
    """Check the stored indices of the graphs `ids`, or of all graphs. No feature is read.

    Not every store has checksums, and a faulty index may have been saved with good ones.
    """
    if not stored_indices(columns):
        return
    columns = columns.stored
    table, coordinates = columns.table, coordinate_columns(columns.table)
    arrays = [
        x if column.into is not None or i in coordinates else np.empty((len(x), 0), bool)
        for i, (column, x) in enumerate(zip(table.schema.columns, table.columns, strict=True))
    ]
    indices = columns.with_table(table._replace(columns=arrays))
    with _naming_the_damage(columns):
        if ids is None:
            for first, chunk in indices.chunks():
                check_rows(chunk, first)
            return
        try:
            check_rows(indices.gather(ids[ids >= 0]), 0)
        except ValueError:  # That numbers the graphs as if they were consecutive.
            for graph in ids[ids >= 0].tolist():
                check_rows(indices.gather(slice(graph, graph + 1)), graph)


def stored_indices(columns: GraphColumns) -> list[int]:
    """The numbers of the columns of indices that are files of a store."""
    pairs = enumerate(zip(columns.table.schema.columns, columns.table.columns, strict=True))
    return [i for i, (column, x) in pairs if column.into is not None and file_behind(x) is not None]


def coordinate_columns(table: Table) -> list[int]:
    return [field.columns[1] for field in table.schema.fields if field.kind == "sparse"]


@contextlib.contextmanager
def _naming_the_damage(columns: GraphColumns) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        arrays = columns.table.columns
        folders = " or ".join(sorted({str(file.origin.folder) for file in files_behind(arrays)}))
        damage = describe_damage(arrays) or f"{folders} is damaged; {REMEDY}."
        raise ValueError(f"{error}. {damage}") from None


def check_rows(chunk: Table, first: int) -> None:
    """Check a chunk's indices and coordinates. Messages number its graphs from `first`."""
    check_indices(chunk, lambda graph: f"graph {first + graph}")
    check_compound_columns(chunk, first)
