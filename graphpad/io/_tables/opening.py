"""Working out what kind of table was given."""

import os
import re
import sys
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

from .._files import Files
from .._names import expand_names, key_of
from .._parquet import is_parquet
from .._text.header import NoHeader, with_header, with_names
from .arrow import arrow_sheet, parquet_sheet
from .frame import frame_sheet
from .sheet import Sheet
from .text_sheet import TextSheet


def open_sheet(
    table: Any,
    noun: str,
    ids: Mapping[str, str],
    graph_id: str,
    given: Sequence[str] | None,
    limit: int,
) -> Sheet:
    """Open a table, and find the names of its columns.

    Args:
        table: What the user gave.
        noun: `"node"`, `"edge"` or `"graph"`.
        ids: The id columns that it must have, by the option that names each.
        graph_id: The name of the graph-id column, which it may have.
        given: The columns' names, if the user gave them.
        limit: The most that it may unpack to.
    """
    option, needed = f"{noun}_columns", [] if given else [*ids.values(), graph_id]
    label, pandas = f"the {noun} table", sys.modules.get("pandas")
    sheet: Sheet
    if isinstance(table, (str, os.PathLike, zipfile.Path)):
        files = Files(str(table) if isinstance(table, zipfile.Path) else table, limit)
        parts = _parts(files)
        if not is_parquet(files.label(parts[0])) and not is_parquet(files.label()):
            return _text_sheet(files, parts, ids, given, option)
        sheet = parquet_sheet(files, parts, needed)
    elif pandas is not None and isinstance(table, pandas.DataFrame):
        sheet = frame_sheet(table, label, needed)
    elif hasattr(table, "__arrow_c_stream__"):
        sheet = arrow_sheet(table, label, needed)
    else:
        raise TypeError(
            f"{noun}s must be a path, a DataFrame or an Arrow table, got {type(table).__name__}"
        )
    if given is not None:
        sheet.names = expand_names(given, len(sheet.names), sheet.label, option)
    return sheet


def _parts(files: Files) -> list[str]:
    """The file, or the parts in a folder or a zip, with `part.2` before `part.10`."""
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
    files: Files, parts: list[str], ids: Mapping[str, str], given: Sequence[str] | None, option: str
) -> TextSheet:
    if any("=" in os.path.dirname(name) for name in parts):
        raise ValueError(
            f"{files.label(parts[0])} keeps a column in its folder's name, which is only read for "
            "Parquet; save the table as that, or with no partitions"
        )
    if given is not None:
        return TextSheet(files.label(), [with_names(files, name, given, option) for name in parts])
    if len(parts) > 1:  # Spark leaves empty ones.
        parts = [name for name in parts if any(files.blocks(name))] or parts
    try:
        layouts = [with_header(files, name, list(ids.values())) for name in parts]
    except NoHeader as error:
        raise ValueError(
            f"{error} {list(error.first)!r:.200}. {how_to_name(ids, error.first)} If the file has "
            f"no header, give its columns' names in {option}."
        ) from None
    return TextSheet(files.label(), layouts)


def how_to_name(ids: Mapping[str, str], names: Sequence[str]) -> str:
    """The remedy for a table that lacks an id column."""
    keys = set(map(key_of, names))
    options = [option for option, name in ids.items() if key_of(name) not in keys] or list(ids)
    remedy = f"Say which column to use with {' and '.join(options)}."
    if options == ["node_id"]:
        remedy += ' For an index or a first column with no name, pass node_id="".'
    return remedy
