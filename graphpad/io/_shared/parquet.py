"""Parquet files, by way of pyarrow."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core.extras import require
from .files import Files


def is_parquet(name: str) -> bool:
    return name.lower().endswith((".parquet", ".pq"))


class Parquet:
    """One file. Only the columns that are asked for are read, and count against the limit."""

    def __init__(self, files: Files, name: str = "") -> None:
        self._parquet = require("pyarrow.parquet", "parquet")
        self._arrow = require("pyarrow", "parquet")
        if name not in files.names:
            raise ValueError(f"{files.label(name)} is a folder, and one Parquet file is needed")
        self._files, self._name, self._source = files, name, files.source(name)
        with self._open() as file:
            self.schema, self._metadata = file.schema_arrow, file.metadata
        self.num_rows: int = self._metadata.num_rows

    @contextlib.contextmanager
    def _open(self, **options: Any) -> Iterator[Any]:
        is_held = isinstance(self._source, bytes)
        source = self._arrow.BufferReader(self._source) if is_held else self._source
        try:
            # In nanoseconds, Spark's times would wrap around after the year 2262.
            with self._parquet.ParquetFile(
                source, coerce_int96_timestamp_unit="us", **options
            ) as file:
                yield file
        except (self._arrow.ArrowException, OSError) as error:
            raise ValueError(
                f"{self._files.label(self._name)} is truncated, or is no Parquet file: {error}"
            ) from error

    def read(self, columns: Sequence[str]) -> Any:
        """A `pyarrow.Table`. Strings come as dictionaries, so one that repeats is held once."""
        size, strings, spelled_out = 0, set[str](), set[str]()
        wanted, nested = set(columns), tuple(f"{name}." for name in columns)
        for group in map(self._metadata.row_group, range(self._metadata.num_row_groups)):
            for at, chunk in enumerate(map(group.column, range(group.num_columns))):
                path = chunk.path_in_schema
                if path not in wanted and not path.startswith(nested):
                    continue
                # A run of equal values takes almost no room in the file, even before compression.
                width = max(self._metadata.schema.column(at).length or 0, 4)
                size += max(chunk.total_uncompressed_size, width * chunk.num_values)
                if chunk.physical_type == "BYTE_ARRAY":
                    strings.add(path)
                if any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                    spelled_out.add(path)  # pyarrow cannot read these as dictionaries.
        self._files.spend(size, self._name)
        with self._open(read_dictionary=list(strings - spelled_out)) as file:
            return file.read(columns=list(columns))


def holds_lists(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "value_field")
