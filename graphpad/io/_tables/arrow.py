"""Arrow tables and Parquet files as sheets."""

import re
import urllib.parse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.extras import require
from .._shared.files import Files
from .._shared.keys import Coded, coded, spelled_integers
from .._shared.names import key_of
from .._shared.parquet import Parquet, holds_lists
from .typed_sheet import Piece, TypedColumn, TypedSheet


def arrow_sheet(source: Any, label: str, needed: Sequence[str]) -> TypedSheet:
    """Anything that exports Arrow's stream interface, as Polars and DuckDB do."""
    table = require("pyarrow", "parquet").table(source)
    pieces = [Piece(label, table.num_rows)]
    index = _range_index(pieces, [table.schema], needed)
    names = [*table.column_names, *index]

    def load(positions: list[int]) -> Iterator[TypedColumn]:
        for at in positions:
            yield _column(table.column(at)) if at < table.num_columns else index[names[at]]

    return TypedSheet(label, names, pieces, load)


def parquet_sheet(files: Files, members: Sequence[str], needed: Sequence[str]) -> TypedSheet:
    """One file, or the parts that Spark, Dask or pyarrow wrote."""
    arrow, parts = require("pyarrow", "parquet"), [Parquet(files, name) for name in members]
    stored, sizes = parts[0].schema.names, [part.num_rows for part in parts]
    for name, part in zip(members, parts, strict=True):
        if sorted(part.schema.names) != sorted(stored):
            raise ValueError(
                f"{files.label(name)} has the columns {part.schema.names}, and "
                f"{files.label(members[0])} has {stored}; the files in a folder must be parts of "
                "one table"
            )
    pieces = list(map(Piece, map(files.label, members), sizes))
    extra = _partitions(members, sizes)
    absent = [name for name in needed if key_of(name) not in map(key_of, extra)]
    extra |= _range_index(pieces, [part.schema for part in parts], absent)
    extra = {name: column for name, column in extra.items() if name not in stored}
    names = [*stored, *extra]

    def load(positions: list[int]) -> Iterator[TypedColumn]:
        wanted = [names[at] for at in positions if at < len(stored)]
        try:
            tables = [part.read(wanted) for part in parts]
            table = arrow.concat_tables(tables, promote_options="permissive")
        except arrow.ArrowException as error:
            raise ValueError(f"the parts of {files.label()} differ in type: {error}") from error
        for at in positions:
            yield _column(table[names[at]]) if at < len(stored) else extra[names[at]]

    return TypedSheet(files.label(), names, pieces, load)


def _range_index(
    pieces: Sequence[Piece], schemas: Sequence[Any], needed: Sequence[str]
) -> dict[str, TypedColumn]:
    """pandas stores an index of evenly spaced integers as a note, and not as a column."""
    notes = []
    for schema in schemas:
        levels = (schema.pandas_metadata or {}).get("index_columns")
        if not levels or not isinstance(levels[0], dict) or levels[0]["kind"] != "range":
            return {}
        notes.append(levels[0])
    name, ids = str(notes[0]["name"] or ""), []
    if key_of(name) not in set(map(key_of, needed)) - set(map(key_of, schemas[0].names)):
        return {}
    for piece, note in zip(pieces, notes, strict=True):
        rows = range(note["start"], note["stop"], note["step"])
        if len(rows) != piece.num_rows:
            raise ValueError(
                f'{piece.label} has {piece.num_rows} rows, and its ids "{name}" are only a note of '
                f"a RangeIndex of {len(rows)}, so they do not say which row has which; call "
                "reset_index() before the table is split or saved"
            )
        ids.append(np.arange(rows.start, rows.stop, rows.step))
    return {name: TypedColumn(np.concatenate(ids), "int64")}


def _partitions(members: Sequence[str], sizes: list[int]) -> dict[str, TypedColumn]:
    """The columns that are kept in the names of folders, such as `graph_id=3/`."""
    found = [dict(re.findall(r"([^/=]+)=([^/]*)/", name)) for name in members]
    codes, columns = np.arange(len(members), dtype=np.int32), {}
    for name in dict.fromkeys(name for values in found for name in values):
        cells = [urllib.parse.unquote(values.get(name, "")) for values in found]
        cells = ["" if cell == "__HIVE_DEFAULT_PARTITION__" else cell for cell in cells]
        if (integers := spelled_integers(cells)) and max(map(abs, integers)) < 2**63:
            columns[name] = TypedColumn(np.repeat(integers, sizes), "int64")
        else:
            columns[name] = TypedColumn(coded(codes.repeat(sizes), cells), "string")
    return columns


def _column(chunks: Any) -> TypedColumn:
    arrow, stored = require("pyarrow", "parquet"), chunks.type
    if arrow.types.is_dictionary(stored):
        stored = stored.value_type
        if _is_number(stored):
            chunks = chunks.cast(stored)
    kind = str(stored)
    if arrow.types.is_null(chunks.type):
        chunks = chunks.cast(arrow.float32())
    if _is_number(chunks.type):
        return _numbers(chunks, kind)
    if arrow.types.is_timestamp(chunks.type) or arrow.types.is_date(chunks.type):
        return TypedColumn(chunks.to_numpy(), kind)  # Arrow keeps times in UTC.
    if holds_lists(chunks.type) and _is_number(chunks.type.value_type):
        lists = chunks.combine_chunks()
        lengths = lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        return _numbers(arrow.chunked_array([lists.flatten()]), kind)._replace(lengths=lengths)
    if arrow.types.is_nested(chunks.type):
        return TypedColumn(None, kind)
    return TypedColumn(_text(chunks), kind, is_decimal=arrow.types.is_decimal(stored))


def _is_number(arrow_type: Any) -> bool:
    types = require("pyarrow", "parquet").types
    checks = types.is_integer, types.is_floating, types.is_boolean
    return any(check(arrow_type) for check in checks)


def _numbers(chunks: Any, kind: str) -> TypedColumn:
    types = require("pyarrow", "parquet").types
    if not chunks.null_count or types.is_floating(chunks.type):
        return TypedColumn(chunks.to_numpy(), kind)
    zero = False if types.is_boolean(chunks.type) else 0
    return TypedColumn(chunks.fill_null(zero).to_numpy(), kind, chunks.is_null().to_numpy())


def _text(chunks: Any) -> Coded:
    arrow = require("pyarrow", "parquet")
    if not len(chunks) or isinstance(chunks.type, arrow.BaseExtensionType):  # such as UUIDs
        names = ["" if value is None else str(value) for value in chunks.to_pylist()]
        return coded(np.arange(len(names)), names)
    types = arrow.types
    if types.is_dictionary(chunks.type) and types.is_string_view(chunks.type.value_type):
        chunks = chunks.cast(arrow.dictionary(arrow.int32(), arrow.large_string()))
    array = chunks.dictionary_encode().combine_chunks()
    names = ["" if name is None else str(name) for name in array.dictionary.to_pylist()]
    return coded(array.indices.cast(arrow.int32()).fill_null(len(names)).to_numpy(), [*names, ""])
