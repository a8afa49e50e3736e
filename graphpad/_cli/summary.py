"""What `graphpad inspect` reports: as data and as text."""

import json
from typing import Any

import numpy as np

from .._core.checks.spec import spec
from .._data.dataset import Dataset
from .._planning.find_budget import find_budget
from .._planning.plan import plan

_QUANTILES = {"min": 0, "p25": 0.25, "median": 0.5, "p75": 0.75, "p99": 0.99, "max": 1}
_MOST_LISTED = 5
_WIDEST_VALUE = 72


def dataset_report(data: Dataset, batch_size: int) -> dict[str, Any]:
    """The schema, sizes and outliers, and a budget with the epochs that it gives. Plain JSON."""
    budget = find_budget(data, batch_size)
    epochs = {kind: plan(data, budget, seed=0, packing=kind) for kind in ("tight", "arrival")}
    return {
        "graphs": len(data),
        "splits": {name: len(ids) for name, ids in data.splits.items()},
        "info": {name: _info(data, name) for name in data.info},
        "attrs": dict(data.attrs),
        "schema": {label: repr(leaf) for label, leaf in spec(data).leaves.items()},
        "sizes": {name: _sizes(sizes) for name, sizes in data.sizes.items()},
        "outliers": {name: _outliers(sizes) for name, sizes in data.sizes.items()},
        "batch_size": batch_size,
        "budget": json.loads(budget.to_json()),
        "code": f"gp.{budget}",
        "epoch": {k: {"steps": len(p), "occupancy": dict(p.occupancy)} for k, p in epochs.items()},
    }


def _info(data: Dataset, name: str) -> dict[str, Any]:
    """Its kind and its first entries. Of a store's strings, only those are read."""
    first = data.subset(slice(_MOST_LISTED)).info[name]
    kind = "text" if first.dtype.kind == "T" else first.dtype.name
    return {"kind": kind, "first": [str(entry) for entry in first]}


def _sizes(sizes: np.ndarray) -> dict[str, Any]:
    values = np.quantile(sizes, list(_QUANTILES.values()), method="nearest").tolist()
    total = int(sizes.sum(dtype=np.int64))
    quantiles = dict(zip(_QUANTILES, values, strict=True))
    return quantiles | {"total": total, "empty": int((sizes == 0).sum())}


def _outliers(sizes: np.ndarray) -> dict[str, Any]:
    """Graphs more than three interquartile ranges above the upper quartile."""
    low, high = np.quantile(sizes, [0.25, 0.75])
    limit = int(high + 3 * max(high - low, 1))
    found = np.flatnonzero(sizes > limit)
    largest = found[np.argsort(-sizes[found], kind="stable")[:_MOST_LISTED]].tolist()
    listed = [{"graph": graph, "rows": int(sizes[graph])} for graph in largest]
    return {"above": limit, "count": len(found), "largest": listed}


def report_as_text(summary: dict[str, Any]) -> str:
    lines = [f"{summary['path']}: {summary['graphs']} graphs ({summary['format']})"]
    if summary["splits"]:
        lines += ["splits: " + ", ".join(f"{name} {n}" for name, n in summary["splits"].items())]
    lines += ["", "Schema", *_table(list(summary["schema"].items()), "<")]
    if summary["info"]:
        rows = [
            [name, x["kind"], _first_entries(x, summary)] for name, x in summary["info"].items()
        ]
        lines += ["", "Info", *_table(rows, "<")]
    if summary["attrs"]:
        rows = [[name, _shortened(repr(value))] for name, value in summary["attrs"].items()]
        lines += ["", "Attrs", *_table(rows, "<")]
    heads = ["", *next(iter(summary["sizes"].values()))]
    rows = [[name, *sizes.values()] for name, sizes in summary["sizes"].items()]
    lines += ["", "Rows in a graph", *_table([heads, *rows], ">"), "", "Outliers"]
    for name, found in summary["outliers"].items():
        largest = ", ".join(f"graph {g['graph']} ({g['rows']})" for g in found["largest"])
        text = f"{found['count']} above {found['above']}; largest: {largest}" if largest else "none"
        lines.append(f"  {name}: {text}")
    lines += ["", f"Budget for --batch-size {summary['batch_size']}"]
    lines += [f"  budget = {summary['code']}"]
    heads = ["packing", "steps", "graphs/step", *summary["sizes"]]
    rows = [
        [kind, e["steps"], f"{summary['graphs'] / e['steps']:.1f}"]
        + [f"{e['occupancy'][name]:.1%}" for name in summary["sizes"]]
        for kind, e in summary["epoch"].items()
    ]
    lines += ["", "Steps and occupancy in a shuffled epoch", *_table([heads, *rows], ">")]
    if summary["graphs"] == 1:
        lines += ["", "This is one graph. To train on parts of it, use a gp.NodeSampler."]
    return "\n".join(map(printable, lines))


def printable(text: str) -> str:
    """Line breaks, and codes that a terminal would obey, become escapes such as `\\n`."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _first_entries(info: dict[str, Any], summary: dict[str, Any]) -> str:
    entries = list(map(repr, info["first"])) if info["kind"] == "text" else info["first"]
    more = ["..."] if summary["graphs"] > len(entries) else []
    return _shortened(", ".join([*entries, *more]))


def _shortened(text: str) -> str:
    return text if len(text) <= _WIDEST_VALUE else f"{text[: _WIDEST_VALUE - 3]}..."


def _table(rows: list[Any], align: str) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    aligns = ["<"] + [align] * (len(widths) - 1)  # The first column has the rows' names.
    lines = []
    for row in rows:
        cells = zip(row, aligns, widths, strict=True)
        lines.append("".join(f"  {cell!s:{side}{width}}" for cell, side, width in cells).rstrip())
    return lines
