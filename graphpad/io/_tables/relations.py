"""Which tables a database has, and how they refer to each other."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._shared.files import Files
from .opening import tables_called

KEY = "key"  # what a table's key is called among its id columns


class Reference(NamedTuple):
    table: str
    column: str
    target: str

    @property
    def role(self) -> str:
        """What it is called among its table's id columns."""
        return f"reference in {self.column}"


def as_dict(given: Any, option: str, example: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{option} must be a dict such as {example}, got {given!r:.100}")
    return dict(given or {})


def listed_references(given: Any) -> Iterator[Reference]:
    example = '{"ratings": {"user": "users"}}'
    for table, own in as_dict(given, "references", example).items():
        for column, target in as_dict(own, f'references["{table}"]', '{"user": "users"}').items():
            if not isinstance(target, str):
                raise TypeError(
                    f'"{table}.{column}" must refer to the name of a table, got {target!r}'
                )
            yield Reference(table, str(column), target)


def tables_in(path: Any, names: list[str], links: list[Reference], limit: int) -> dict[str, Path]:
    """The tables of these names in a folder or a zip, and any others there that are referred to."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"tables must be a dict, a folder or a zip, got {type(path).__name__}")
    files, tables = Files(path, limit), dict[str, Path]()
    for name in dict.fromkeys([*names, *(link.target for link in links)]):
        found = tables_called(files, name)
        if len(found) > 1 or (not found and name in names):
            raise ValueError(
                f'{path} has {len(found)} tables called "{name}", among {files.names!r:.300}; '
                "pass a dict with each table's path"
            )
        if found:
            tables[name] = files.path / found[0]
    return tables


def check_relations(
    tables: list[str],
    keys: Mapping[str, str],
    links: Sequence[Reference],
    edges: Sequence[str],
    only: Mapping[str, Any],
) -> None:
    if not tables:
        raise ValueError("there are no tables to read; name them in keys or references")
    referring = [link.table for link in links]
    named = {"keys": keys, "references": referring, "edges": edges, "columns": only}
    for option, names in named.items():
        if absent := sorted(set(names) - set(tables)):
            raise ValueError(f"{option} names {absent}, and the tables are {tables}")
    for name in edges:
        if referring.count(name) != 2:
            raise ValueError(
                f'edges names "{name}", which has {referring.count(name)} references, and an edge '
                "has two ends; take it out of edges, so that its rows are nodes"
            )
    singular = {_singular(name): name for name in tables}
    for table, column, target in links:
        said = f'"{table}.{column}" refers to "{target}"'
        if target in edges:
            raise ValueError(f"{said}, whose rows are edges; take that out of edges")
        if target in tables and target not in keys:
            raise ValueError(f'{said}, which has no key; add it, as in keys={{"{target}": "id"}}')
        like = singular.get(_singular(target.partition(".")[0]))
        if target not in tables and like:
            raise ValueError(f'{said}, and the table is called "{like}"; refer to it by that name')


def _singular(name: str) -> str:
    return re.sub(r"e?s?$", "", name.lower())
