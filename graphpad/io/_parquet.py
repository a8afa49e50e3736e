"""Parquet columns as NumPy arrays, by way of pyarrow."""

from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from ._files import PathLike


def is_parquet(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


def read_parquet(path: PathLike, max_unpacked_bytes: int) -> Any:
    """The file as a `pyarrow.Table`."""
    parquet, arrow = require("pyarrow.parquet", "parquet"), require("pyarrow", "parquet")
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist")
    try:
        with parquet.ParquetFile(path) as file:
            groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
            chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
            # A run of equal values takes almost no room in the file, even before compression.
            size = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
            table = file.read() if size <= max_unpacked_bytes else None
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is truncated, or is no Parquet file: {error}") from None
    if table is None:
        raise ValueError(
            f"{path} unpacks to {size} bytes or more, past the limit of {max_unpacked_bytes}; "
            "if that is expected, raise max_unpacked_bytes"
        )
    return table


def flatten(column: Any, path: PathLike, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """A column's values, and each row's length if it holds lists. Only floats may be null."""
    types = require("pyarrow", "parquet").types
    array, lengths = column.combine_chunks(), None
    if types.is_dictionary(array.type):
        array = array.dictionary_decode()
    nested = types.is_nested(array.type) and hasattr(array, "value_lengths")
    if array.null_count and (nested or not types.is_floating(array.type)):
        row = int(array.is_null().to_numpy(zero_copy_only=False).argmax())
        raise ValueError(f'{path}, row {row + 1}: "{name}" is null')
    if nested:
        array, lengths = array.flatten(), array.value_lengths().to_numpy().astype(np.int64)
        if array.null_count and not types.is_floating(array.type):
            raise ValueError(f'{path}: a list in "{name}" holds a null')
    return array.to_numpy(zero_copy_only=False), lengths
