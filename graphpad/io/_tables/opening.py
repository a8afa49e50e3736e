"""Working out what kind of table was given."""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .._shared.files import Files
from .._shared.names import expand_names
from .._shared.parquet import is_parquet
from .._text.header import NoHeader, with_header
from .._text.headerless import with_names
from .._text.table import TextTable
from .arrow import arrow_sheet, parquet_sheet
from .frame import frame_sheet
from .sheet import Sheet

TableLike: TypeAlias = Any  # a path, a pandas DataFrame, or anything that exports an Arrow stream

_SUFFIX = r"\.(?:csv|tsv|txt|parquet|pq)"
_LOGS = ("_delta_log", "_spark_metadata", ".hoodie")


class GivenTable(NamedTuple):
    """A table as the user gave it, and what its reader needs of it.

    Attributes:
        table: What the user gave.
        argument: What they gave it as.
        label: What messages call it, if it is no file.
        needed: The id columns that it must have.
        remedy: Says what to do if it lacks one of those.
        optional: The id columns that it may have.
        names_option: The option that gives its columns' names, if its reader has one.
        names: Those names, if the option was passed.
    """

    table: TableLike
    argument: str
    label: str
    needed: Sequence[str]
    remedy: str
    optional: Sequence[str] = ()
    names_option: str = ""
    names: Sequence[str] | None = None


def open_sheet(given: GivenTable, max_unpacked_bytes: int) -> Sheet:
    """Open a table, and find the names of its columns."""
    table, pandas = given.table, sys.modules.get("pandas")  # A file that is refused needs none.
    ids = [] if given.names else [*given.needed, *given.optional]
    if isinstance(table, (str, os.PathLike)):
        files = Files(table, max_unpacked_bytes)
        parts = _parts(files)
        if not is_parquet(files.label(parts[0])) and not is_parquet(files.label()):
            return _text_table(files, parts, given)
        sheet = parquet_sheet(files, parts, ids)
    elif pandas is not None and isinstance(table, pandas.DataFrame):
        sheet = frame_sheet(table, given.label, ids)
    elif hasattr(table, "__arrow_c_stream__"):
        sheet = arrow_sheet(table, given.label, ids)
    else:
        raise TypeError(
            f"{given.argument} must be a path, a DataFrame or an Arrow table, got "
            f"{type(table).__name__}"
        )
    if given.names is not None:
        sheet.names = expand_names(given.names, len(sheet.names), sheet.label, given.names_option)
    return sheet


def tables_called(files: Files, table: str) -> list[str]:
    """The files or folders of parts that are called after a table. A zip may wrap them in one."""
    tops, stem = {name.partition("/")[0] for name in files.names}, re.escape(table)
    wrapper = "(?:[^/]+/)?" if len(tops) == 1 and not files.path.is_dir() else ""
    single = [match.string for match in files.find(f"{wrapper}{stem}{_SUFFIX}")]
    for name in single:
        files.check_twins(name)
    parts = files.find(f"({wrapper}{stem}(?:{_SUFFIX})?)/.*(?:part|=).*")
    return single or sorted({match[1] for match in parts})


def _parts(files: Files) -> list[str]:
    """The file, or the parts in a folder or a zip, with `part.2` before `part.10`."""
    tops = {name.partition("/")[0] for name in files.names}
    if log := next((x for x in _LOGS if x in tops or (files.path / x).is_dir()), None):
        raise ValueError(
            f"{files.path} has a {log}, so some of its parts may hold rows that were removed. Read "
            "it with the library that wrote it, such as deltalake, and pass the Arrow table."
        )
    parts = [name for name in files.names if not re.search(r"(?:^|/)_", name)]
    kinds = {re.sub(r"[^/]*=[^/]*/|(?<=part)[^.]*|\d+", "", name) for name in parts}
    if len(parts) == 1 or len(kinds) == 1 or (parts and all(map(is_parquet, parts))):
        return sorted(parts, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    if not parts:
        raise FileNotFoundError(f"{files.path} holds no table")
    raise ValueError(
        f"{files.path} holds {parts[:10]}, which are not the numbered parts of one table; name "
        f"one of them, as in {files.label(parts[0])}"
    )


def _text_table(files: Files, parts: list[str], given: GivenTable) -> TextTable:
    if any("=" in os.path.dirname(name) for name in parts):
        raise ValueError(
            f"{files.label(parts[0])} keeps a column in its folder's name, which is only read for "
            "Parquet; save the table as that, or with no partitions"
        )
    if given.names is not None:
        layouts = [with_names(files, name, given.names, given.names_option) for name in parts]
        return TextTable(files.label(), layouts)
    if len(parts) > 1:  # Spark leaves empty ones.
        parts = [name for name in parts if any(files.blocks(name))] or parts
    try:
        layouts = [with_header(files, name, given.needed) for name in parts]
    except NoHeader as error:
        message = f"{error}. {given.remedy}"
        if option := given.names_option:
            message += f" If the file has no header, give its columns' names in {option}."
        raise ValueError(message) from None
    return TextTable(files.label(), layouts)
