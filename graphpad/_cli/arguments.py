"""The command's flags, and the readers' options that they give."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__
from .._geometry.neighbours import as_length
from .detect import ATOM_FORMATS

_TABLES = ("tables", "relational")
# The readers' options, and the formats that each is for.
_OPTIONS = {
    "max_unpacked_bytes": ("tu", "ogb", "records", *_TABLES),
    "reverse_edges": ("ogb",),
    "schema": ("records",),
    "cutoff": (*ATOM_FORMATS, "store"),
    "store_edges": (*ATOM_FORMATS, "store"),
    "decimal": ("tu", *_TABLES),
    "ignore": ("ogb", *_TABLES),
    "info": (*ATOM_FORMATS, "tables"),
    "edges": _TABLES,
    **dict.fromkeys(("nodes", "graphs", "one_kind"), ("tables",)),
    **dict.fromkeys(("node_id", "source", "target", "graph_id"), ("tables",)),
    **dict.fromkeys(("node_columns", "edge_columns", "graph_columns"), ("tables",)),
    **dict.fromkeys(("groups", "classes", "verbatim", "date_format"), _TABLES),
    **dict.fromkeys(("tables", "keys", "references", "columns"), ("relational",)),
}


class _OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


def _pair(example: str, read: Callable[[str], Any] = str) -> dict[str, Any]:
    """What makes a flag such as `--keys films=id`, which may be repeated."""

    def split(text: str) -> tuple[str, Any]:
        name, sign, value = text.partition("=")
        if not name or not sign:
            raise argparse.ArgumentTypeError(f"{text!r} is not like {example}")
        return name, read(value)

    return {"action": "append", "type": split, "metavar": example}


def _reading_flags() -> _OneLineParser:
    """Those of `inspect` and `convert`. One that is not given is absent from the result."""
    reading = _OneLineParser(add_help=False, argument_default=argparse.SUPPRESS)
    add = reading.add_argument_group("reading").add_argument
    add("--max-unpacked-bytes", type=int, metavar="N", help="the limit for archives (16 GiB)")
    add("--reverse-edges", action=argparse.BooleanOptionalAction, help="OGB: whether to add them")
    add("--schema", metavar="FILE", help="records: the schema (NAME.schema.json)")
    defaults = {"node-id": "id", "source": "source", "target": "target", "graph-id": "graph_id"}
    for name, default in defaults.items():
        add(f"--{name}", metavar="COLUMN", help=f"tables: this column's name ({default})")
    for noun in ("node", "edge", "graph"):
        inside = f"tables: this file inside PATH ({noun}s.csv)"
        if noun == "edge":
            inside += "; relational: a table whose rows are edges; repeatable"
        add(f"--{noun}s", action="append", metavar="FILE", help=inside)
        add(
            f"--{noun}-columns",
            type=_names,
            metavar="A,B*,C",
            help="tables: the names, if it has no header; one with * takes the columns left over",
        )
    for flag, pair, text in (
        ("groups", _pair("NAME=A,B", _names), "tables: make one feature of these, or of w*"),
        ("tables", _pair("TABLE=FILE"), "relational: a table's file inside PATH (TABLE.csv)"),
        ("keys", _pair("TABLE=COLUMN"), "relational: a table's column of ids"),
        ("references", _pair("TABLE.COLUMN=TARGET"), "relational: a column of another's ids"),
        ("columns", _pair("TABLE=A,B", _names), "relational: the only features to keep"),
    ):
        add(f"--{flag}", **pair, help=f"{text}; repeatable")
    for flag, text in (
        ("classes", "tables: number its text"),
        ("info", "tables and atoms: keep a graph's text"),
        ("ignore", "tables: leave it out; OGB: leave out this file or folder"),
        ("verbatim", "tables: take its ids or classes as they are written"),
    ):
        add(f"--{flag}", action="append", metavar="COLUMN", help=f"{text}; repeatable")
    add("--one-kind", action="store_true", help="tables: sources and targets are the same nodes")
    add("--decimal", metavar="MARK", help="tables and TU: the decimal mark, . or ,")
    add(
        "--date-format",
        action="append",
        metavar="[COLUMN=]FORM",
        help="tables: the form of dates, such as %%d/%%m/%%Y; repeatable with a column",
    )
    add("--cutoff", type=float, metavar="R", help="atoms or a store: join atoms closer than this")
    add(
        "--store-edges",
        action=argparse.BooleanOptionalAction,
        help="with --cutoff: whether to store the edges, or to find them when they are read",
    )
    return reading


def command_parser() -> argparse.ArgumentParser:
    reading = _reading_flags()
    source = (
        "a store, a TU or OGB folder or zip, records, atoms (.xyz, .db or .traj), an edge list, or "
        "a folder or zip with nodes.csv and edges.csv, or with the tables that --keys and "
        "--references name"
    )
    parser = _OneLineParser(prog="graphpad", description="Inspect, convert and verify graph data.")
    parser.add_argument("--version", action="version", version=f"graphpad {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    inspect = commands.add_parser("inspect", parents=[reading], help="show sizes and a budget")
    inspect.add_argument("path", metavar="PATH", help=source)
    inspect.add_argument("--batch-size", type=int, default=32, metavar="N", help="graphs (32)")
    inspect.add_argument("--json", action="store_true", help="print JSON")
    inspect.add_argument("--plot", metavar="FILE", help="draw the sizes, budget and occupancy")
    convert = commands.add_parser("convert", parents=[reading], help="write a store")
    convert.add_argument("path", metavar="SRC", help=source)
    convert.add_argument("store", metavar="DST", help="a folder that is new, empty or a store")
    verify = commands.add_parser("verify", help="check a store's checksums and indices")
    verify.add_argument("path", metavar="PATH", help="a store")
    return parser


def reader_options(arguments: argparse.Namespace, kind: str) -> dict[str, Any]:
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    for name in options:
        if kind not in _OPTIONS[name]:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} does not apply: the format of {arguments.path} is {kind}")
    for name in options.keys() & {"groups", "tables", "keys", "columns"}:
        options[name] = dict(options[name])
    if kind == "tables":
        for name in options.keys() & {"nodes", "edges", "graphs"}:
            options[name] = _only(options[name], name)
    if "references" in options:
        options["references"] = _by_table(options["references"])
    if "date_format" in options:
        options["date_format"] = _date_format(options["date_format"])
    if "cutoff" in options:
        as_length(options["cutoff"], "--cutoff")
    elif "store_edges" in options:
        raise ValueError("--store-edges and --no-store-edges need --cutoff")
    return options


def _only(values: list[str], flag: str) -> str:
    if len(values) > 1:
        raise ValueError(f"--{flag} takes one value here, and was given {values}")
    return values[0]


def _date_format(texts: list[str]) -> str | dict[str, str]:
    """One form for all the columns, or `COLUMN=FORM` for each."""
    forms = {}
    for text in texts:
        column, _, form = text.partition("=")
        if not form:
            return _only(texts, "date-format")
        forms[column] = form
    return forms


def _by_table(references: list[tuple[str, str]]) -> dict[str, dict[str, str]]:
    by_table: dict[str, dict[str, str]] = {}
    for name, target in references:
        table, dot, column = name.partition(".")
        if not dot:
            raise ValueError(f"--references {name}={target} is not like TABLE.COLUMN=TARGET")
        by_table.setdefault(table, {})[column] = target
    return by_table
