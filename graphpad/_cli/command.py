"""The `graphpad` command."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._core.checks.validate import validate
from .._data.dataset import Dataset
from .._data.store.reader import has_checksums
from .._geometry.neighbours import radius_graph
from ..io._shared.files import nearest_folder
from .arguments import command_parser, reader_options
from .detect import ATOM_FORMATS, detect_format, read_format
from .plot import draw
from .summary import dataset_report, report_as_text


def _kind(arguments: argparse.Namespace) -> str:
    if any(name in arguments for name in ("tables", "keys", "references")):
        return "relational"
    return (
        "tables" if "edges" in arguments or "nodes" in arguments else detect_format(arguments.path)
    )


def _search_options(options: dict[str, Any]) -> dict[str, Any]:
    """Take those of `radius_graph` out of the options."""
    return {name: options.pop(name) for name in ("cutoff", "store_edges") if name in options}


def _convert(source: str, kind: str, options: dict[str, Any], store: str) -> Dataset:
    """Write the store, and return what it holds. Atoms are never all in memory."""
    search = _search_options(options)
    if kind in ATOM_FORMATS:
        if not search:
            return read_format(source, kind, path=store, **options)
        beside = nearest_folder(Path(store).absolute().parent)
        with tempfile.TemporaryDirectory(dir=beside) as scratch:
            atoms = read_format(source, kind, path=scratch, **options)
            return radius_graph(atoms, **search, path=store)
    data = read_format(source, kind, **options)
    if kind == "store":  # A save in place would not read the files that it keeps.
        validate(data)
    if search:
        return radius_graph(data, **search, path=store)
    data.save(store)
    return data


def _degree(data: Dataset) -> float:
    return data.sizes["edges"].sum() / max(data.sizes["nodes"].sum(), 1)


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
    options = reader_options(arguments, kind)
    if arguments.command == "convert":
        data = _convert(arguments.path, kind, options, arguments.store)
        edges = f", with {_degree(data):.1f} edges a node" if "cutoff" in arguments else ""
        return f"wrote {len(data)} graphs to {arguments.store}{edges}"
    search = _search_options(options)
    data = read_format(arguments.path, kind, **options)
    if search:
        data = radius_graph(data, **search)
    if not len(data):
        raise ValueError(f"{arguments.path} holds no graphs")
    summary = {"path": arguments.path, "format": kind}
    summary |= dataset_report(data, arguments.batch_size)
    if arguments.plot:
        draw(data, summary).savefig(arguments.plot)
    return json.dumps(summary, indent=2) if arguments.json else report_as_text(summary)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. A failure is one line on stderr."""
    arguments = command_parser().parse_args(argv)
    try:
        print(_run(arguments))
    except (ImportError, LookupError, MemoryError, OSError, TypeError, ValueError) as error:
        message = " ".join(str(error).split()) or type(error).__name__
        print(f"graphpad: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
