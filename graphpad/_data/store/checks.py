"""Finding damage in a store's files before it is used, or copied and given new checksums."""

import os
from collections.abc import Iterable, Iterator

import numpy as np

from ..._core.columns import GraphColumns
from ..._core.table import Table
from ..._core.validate import check_compound_columns, check_indices
from .npy import REMEDY, LoadedFile, MappedFile, checksum_of, file_behind


def files_behind(arrays: Iterable[object]) -> list[MappedFile | LoadedFile]:
    """The files of stores that `arrays` are views of, once each."""
    return list({id(file): file for file in map(file_behind, arrays) if file is not None}.values())


def describe_damage(arrays: Iterable[object]) -> str:
    """Read the files behind `arrays`, and name those that differ from their checksums, if any."""
    return _describe([file for file in files_behind(arrays) if not _read_and_compare(file)])


def check_files(arrays: Iterable[object]) -> None:
    """Raise if a file behind `arrays` is damaged. One that has passed is not read again."""
    unknown = [file for file in files_behind(arrays) if not _has_passed(file)]
    if damaged := [file for file in unknown if not _read_and_compare(file)]:
        raise ValueError(_describe(damaged))


def _has_passed(file: MappedFile | LoadedFile) -> bool:
    return file.passed_at is not None and file.passed_at == _modified_at(file)


def _read_and_compare(file: MappedFile | LoadedFile) -> bool:
    recorded, modified_at = file.origin.entry.crc32, _modified_at(file)
    matches = recorded is None or recorded == checksum_of(file)
    file.passed_at = modified_at if matches else None
    return matches


def _modified_at(file: MappedFile | LoadedFile) -> int:
    """A mapping shows whatever is written to its file later, until a save removes that file."""
    if isinstance(file, LoadedFile):
        return 0
    try:
        return os.stat(file.path).st_mtime_ns
    except OSError:
        return 0


def _describe(damaged: list[MappedFile | LoadedFile]) -> str:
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
        _check_stored_rows(columns, table, first)
        yield first, table


def check_columns(columns: GraphColumns) -> None:
    """Check the checksums and the indices of whichever columns are a store's."""
    check_files(columns.table.columns)
    if len(columns) == 1:
        check_one_graph(columns, 0)
    elif _stored_indices(columns):
        for first, table in columns.chunks():
            _check_stored_rows(columns, table, first)


def check_one_graph(columns: GraphColumns, graph: int) -> None:
    """Check the stored indices of one graph. Unless they are faulty, nothing else is read."""
    table = columns.table
    for number, axis, into in _stored_indices(columns):
        start = columns.starts_of_column(number).item(graph)
        indices = table.columns[number][start : start + table.sizes[axis].item(graph)]
        # As unsigned integers, negative indices are too large as well.
        strays = indices.size and indices.view(np.uint32).max() >= table.sizes[into].item(graph)
        if strays or table.schema.compounds:
            _check_stored_rows(columns, columns.gather(slice(graph, graph + 1)), graph)
            return


def _stored_indices(columns: GraphColumns) -> list[tuple[int, str, str]]:
    """For each mapped column of indices, its number, its axis and the axis that it points into."""
    return [
        (number, axis, into)
        for number, (_, axis, into) in enumerate(columns.table.schema.columns)
        if into is not None and file_behind(columns.table.columns[number]) is not None
    ]


def _check_stored_rows(columns: GraphColumns, chunk: Table, first: int) -> None:
    """Not every store has checksums, and a faulty index may have been saved with good ones."""
    indices = [columns.table.columns[number] for number, _, _ in _stored_indices(columns)]
    if not indices:
        return
    try:
        check_rows(chunk, first)
    except ValueError as error:
        folders = sorted({str(file.origin.folder) for file in files_behind(indices)})
        damage = (
            describe_damage(columns.table.columns)
            or f"{' or '.join(folders)} is damaged; {REMEDY}."
        )
        raise ValueError(f"{error}. {damage}") from None


def check_rows(chunk: Table, first: int) -> None:
    """Check a chunk's indices and coordinates. Messages number its graphs from `first`."""
    check_indices(chunk, lambda graph: f"graph {first + graph}")
    check_compound_columns(chunk, first)
