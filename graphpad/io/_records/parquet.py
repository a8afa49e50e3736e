"""Records in a Parquet file."""

import functools
from typing import Any

import numpy as np

from ..._core.extras import require
from .._shared.parquet import Parquet, holds_lists
from .columns import Flattened, RecordColumns
from .schema import RecordSchema

_FLOATS = {"halffloat": "float16", "float": "float32", "double": "float64"}


def parquet_columns(file: Parquet, label: str) -> RecordColumns:
    names = {name.strip().lower(): name for name in file.schema.names}
    # Nothing is unpacked until the columns are known to be those of records.
    table = functools.cache(lambda: file.read(file.schema.names))
    return RecordColumns(
        set(names),
        lambda name: _flattened(table()[names[name]], label, name),
        lambda row: f"{label}, row {row + 1}",
    )


def parquet_schema(file: Parquet) -> RecordSchema:
    """The schema that the file's own column types give."""
    columns = {}
    for field in file.schema:
        dtype = str(getattr(field.type, "value_type", field.type))
        columns[field.name.strip().lower()] = {"type": _FLOATS.get(dtype, dtype), "shape": [-1]}
    return RecordSchema.from_columns(columns)


def _flattened(column: Any, label: str, name: str) -> Flattened:
    """Only floats may be null."""
    types = require("pyarrow", "parquet").types
    array, lengths = column.combine_chunks(), None
    if array.null_count and not types.is_floating(array.type):
        row = int(array.is_null().to_numpy(zero_copy_only=False).argmax())
        raise ValueError(f'{label}, row {row + 1}: "{name}" is null')
    if holds_lists(array.type):
        array, lengths = array.flatten(), array.value_lengths().to_numpy().astype(np.int64)
        if array.null_count and not types.is_floating(array.type):
            raise ValueError(f'{label}: a list in "{name}" holds a null')
    return Flattened(array.to_numpy(zero_copy_only=False), lengths)
