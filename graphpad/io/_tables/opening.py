"""Working out what kind of table was given."""

import os
import re
import sys
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .._shared.files import Files
from .._shared.names import expand_names
from .._shared.parquet import is_parquet
from .._text.header import NoHeader, with_header, with_names
from .arrow import arrow_sheet, parquet_sheet
from .frame import frame_sheet
from .sheet import Sheet
from .text_sheet import TextSheet

TableLike: TypeAlias = Any  # a path, a pandas DataFrame, or anything that exports an Arrow stream

_SUFFIX = r"\.(?:csv|tsv|txt|parquet|pq)"
_LOGS = ("_delta_log", "_spark_metadata", ".hoodie")


class GivenNames(NamedTuple):
    """The option that gives the names of a table's columns, and those names if it was passed."""

    option: str
    names: Sequence[str] | None


def open_sheet(
    table: TableLike,
    argument: str,
    label: str,
    needed: Sequence[str],
    limit: int,
    remedy: str,
    *,
    optional: Sequence[str] = (),
    given: GivenNames | None = None,
) -> Sheet:
    """Open a table, and find the names of its columns.

    Args:
        table: What the user gave.
        argument: What they gave it as.
        label: What messages call it, if it is no file.
        needed: The id columns that it must have.
        limit: The most that it may unpack to.
        remedy: Says what to do if it lacks one of those.
        optional: The id columns that it may have.
        given: The columns' names, for a table that the user may name them for.
    """
    pandas = sys.modules.get("pandas")  # A file that is refused needs none.
    ids = [] if given and given.names else [*needed, *optional]
    sheet: Sheet
    if isinstance(table, (str, os.PathLike, zipfile.Path)):
        files = Files(str(table) if isinstance(table, zipfile.Path) else table, limit)
        parts = _parts(files)
        if not is_parquet(files.label(parts[0])) and not is_parquet(files.label()):
            return _text_sheet(files, parts, needed, remedy, given)
        sheet = parquet_sheet(files, parts, ids)
    elif pandas is not None and isinstance(table, pandas.DataFrame):
        sheet = frame_sheet(table, label, ids)
    elif hasattr(table, "__arrow_c_stream__"):
        sheet = arrow_sheet(table, label, ids)
    else:
        raise TypeError(
            f"{argument} must be a path, a DataFrame or an Arrow table, got {type(table).__name__}"
        )
    if given and given.names is not None:
        sheet.names = expand_names(given.names, len(sheet.names), sheet.label, given.option)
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


def _text_sheet(
    files: Files, parts: list[str], needed: Sequence[str], remedy: str, given: GivenNames | None
) -> TextSheet:
    if any("=" in os.path.dirname(name) for name in parts):
        raise ValueError(
            f"{files.label(parts[0])} keeps a column in its folder's name, which is only read for "
            "Parquet; save the table as that, or with no partitions"
        )
    if given and given.names is not None:
        layouts = [with_names(files, name, given.names, given.option) for name in parts]
        return TextSheet(files.label(), layouts)
    if len(parts) > 1:  # Spark leaves empty ones.
        parts = [name for name in parts if any(files.blocks(name))] or parts
    try:
        return TextSheet(files.label(), [with_header(files, name, needed) for name in parts])
    except NoHeader as error:
        if given:
            remedy += f" If the file has no header, give its columns' names in {given.option}."
        raise ValueError(f"{error} {list(error.first)!r:.200}. {remedy}") from None
