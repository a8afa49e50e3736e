"""The `graphpad` command."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from .._core.checks.validate import validate
from .._data.dataset import Dataset
from .._data.store.reader import has_checksums
from .._geometry.neighbours import as_length, radius_graph
from ..io._shared.files import nearest_folder
from .detect import detect, read
from .plot import draw
from .summary import dataset_report, report_as_text

__all__ = ["main"]

# The readers' options, and the formats that each is for.
_TABLES, _ATOMS = ("tables", "relational"), ("xyz", "ase")
_OPTIONS = {
    "max_unpacked_bytes": ("tu", "ogb", "records", *_TABLES),
    "reverse_edges": ("ogb",),
    "schema": ("records",),
    "cutoff": (*_ATOMS, "store"),
    "store_edges": (*_ATOMS, "store"),
    "decimal": ("tu", *_TABLES),
    "ignore": ("ogb", *_TABLES),
    "info": (*_ATOMS, "tables"),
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


def _parser() -> argparse.ArgumentParser:
    reading = _OneLineParser(add_help=False, argument_default=argparse.SUPPRESS)
    add = reading.add_argument_group("reading").add_argument
    add("--max-unpacked-bytes", type=int, metavar="N", help="the limit for archives (16 GiB)")
    add("--reverse-edges", action=argparse.BooleanOptionalAction, help="OGB: whether to add them")
    add("--schema", metavar="FILE", help="records: the schema (NAME.schema.json)")
    for name, default in (
        ("node-id", "id"),
        ("source",) * 2,
        ("target",) * 2,
        ("graph-id", "graph_id"),
    ):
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


def _options(arguments: argparse.Namespace, kind: str) -> dict[str, Any]:
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    for name in options:
        if kind not in _OPTIONS[name]:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} does not apply: the format of {arguments.path} is {kind}")
    for name in options.keys() & {"groups", "tables", "keys", "columns"}:
        options[name] = dict(options[name])
    for name in options.keys() & {"nodes", "edges", "graphs"} if kind == "tables" else ():
        options[name] = _only(options[name], name)
    if "references" in options:
        options["references"] = _by_table(options["references"])
    if "date_format" in options:
        pairs = [text.partition("=")[::2] for text in options["date_format"]]
        has_columns = all(form for _, form in pairs)
        options["date_format"] = (
            dict(pairs) if has_columns else _only(options["date_format"], "date-format")
        )
    if "cutoff" in options:
        as_length(options["cutoff"], "--cutoff")
    elif "store_edges" in options:
        raise ValueError("--store-edges and --no-store-edges need --cutoff")
    return options


def _only(values: list[str], flag: str) -> str:
    if len(values) > 1:
        raise ValueError(f"--{flag} takes one value here, and was given {values}")
    return values[0]


def _by_table(references: list[tuple[str, str]]) -> dict[str, dict[str, str]]:
    by_table: dict[str, dict[str, str]] = {}
    for name, target in references:
        table, dot, column = name.partition(".")
        if not dot:
            raise ValueError(f"--references {name}={target} is not like TABLE.COLUMN=TARGET")
        by_table.setdefault(table, {})[column] = target
    return by_table


def _kind(arguments: argparse.Namespace) -> str:
    if any(name in arguments for name in ("tables", "keys", "references")):
        return "relational"
    return "tables" if "edges" in arguments or "nodes" in arguments else detect(arguments.path)


def _search_options(options: dict[str, Any]) -> dict[str, Any]:
    """Take those of `radius_graph` out of the options."""
    return {name: options.pop(name) for name in ("cutoff", "store_edges") if name in options}


def _with_edges(data: Dataset, search: dict[str, Any], path: str | None = None) -> Dataset:
    return radius_graph(data, **search, path=path) if search else data


def _convert(source: str, kind: str, options: dict[str, Any], store: str) -> int:
    """Write the store, and return its number of graphs. Atoms are never all in memory."""
    search = _search_options(options)
    if kind in _ATOMS and not search:
        return len(read(source, kind, path=store, **options))
    if kind in _ATOMS:
        with tempfile.TemporaryDirectory(
            dir=nearest_folder(Path(store).absolute().parent)
        ) as atoms:
            return len(_with_edges(read(source, kind, path=atoms, **options), search, store))
    data = read(source, kind, **options)
    if kind == "store":  # A save in place would not read the files that it keeps.
        validate(data)
    if not search:
        data.save(store)
    return len(_with_edges(data, search, store))


def _degree(store: str) -> str:
    sizes = Dataset.open(store).sizes
    return f", with {sizes['edges'].sum() / max(sizes['nodes'].sum(), 1):.1f} edges a node"


def _verify(path: str) -> str:
    data = Dataset.open(path)
    validate(data)
    if has_checksums(path):
        return f"{path}: {len(data)} graphs; all checksums match, and the indices are valid"
    return (
        f"{path}: {len(data)} graphs; the indices are valid, but this store has no checksums for "
        "some or all of its files, so those were not checked. To add them, run graphpad convert "
        "with the store as both SRC and DST."
    )


def _run(arguments: argparse.Namespace) -> str:
    if arguments.command == "verify":
        return _verify(arguments.path)
    kind = _kind(arguments)
    options = _options(arguments, kind)
    if arguments.command == "convert":
        count = _convert(arguments.path, kind, options, arguments.store)
        edges = _degree(arguments.store) if "cutoff" in arguments else ""
        return f"wrote {count} graphs to {arguments.store}{edges}"
    search = _search_options(options)
    data = _with_edges(read(arguments.path, kind, **options), search)
    if not len(data):
        raise ValueError(f"{arguments.path} holds no graphs")
    summary = {"path": arguments.path, "format": kind}
    summary |= dataset_report(data, arguments.batch_size)
    if arguments.plot:
        draw(data, summary).savefig(arguments.plot)
    return json.dumps(summary, indent=2) if arguments.json else report_as_text(summary)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. A failure is one line on stderr."""
    arguments = _parser().parse_args(argv)
    try:
        print(_run(arguments))
    except (ImportError, LookupError, MemoryError, OSError, TypeError, ValueError) as error:
        message = " ".join(str(error).split()) or type(error).__name__
        print(f"graphpad: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
