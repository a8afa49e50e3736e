"""A table in delimited text, in one file or in parts."""

from collections.abc import Sequence

import numpy as np

from .._keys import Keys
from .._text.header import Layout
from .._text.keys import KeyReader
from .._text.numbers import Numbers, read_columns
from .._text.rows import Places
from .._text.scan import Reader
from .sheet import Request


class TextSheet:
    def __init__(self, label: str, parts: Sequence[Layout]) -> None:
        self.label, self.names = label, parts[0].names
        self._parts, self._places = parts, Places()
        for part in parts:
            if part.names != self.names:
                raise ValueError(
                    f"{part.rows.label} has the columns {part.names}, and {parts[0].rows.label} "
                    f"has {self.names}; the files in a folder must be parts of one table"
                )

    def where(self, row: int) -> str:
        return self._places.where(row)

    def read(self, requests: Sequence[Request]) -> list[np.ndarray | Keys]:
        readers = [self._numbers(r) if r.is_numbers else KeyReader() for r in requests]
        by_column: list[Reader | None] = [None] * len(self.names)
        for request, reader in zip(requests, readers, strict=True):
            for column in request.columns:
                by_column[column] = reader
        sources = [part.rows for part in self._parts]
        read_columns(sources, by_column, self._places, self._parts[0].reason)
        # Each reader's chunks are freed as soon as they are joined.
        by_column.clear()
        return [_finish(readers.pop(0), request) for request in requests]

    def _numbers(self, request: Request) -> Numbers:
        in_file_order = sorted(request.columns)

        def where(row: int, column: int) -> str:
            return f'{self.where(row)}, column "{self.names[in_file_order[column]]}"'

        return Numbers(len(request.columns), where, gaps=True, hint=request.hint)


def _finish(reader: Numbers | KeyReader, request: Request) -> np.ndarray | Keys:
    if isinstance(reader, KeyReader):
        return reader.finish()
    values, columns = reader.feature(), list(request.columns)
    if not request.is_group:
        return values[:, 0]
    if columns == sorted(columns):
        return values
    return values.take(np.searchsorted(sorted(columns), columns), axis=1)
