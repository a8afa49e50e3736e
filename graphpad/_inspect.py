"""What `graphpad inspect` reports: as data, as text, and as a picture."""

import json
from typing import Any

import numpy as np

from ._core.spec import spec
from ._data.dataset import Dataset
from ._extras import require
from ._planning.find_budget import find_budget
from ._planning.plan import plan

_QUANTILES = {"min": 0, "p25": 0.25, "median": 0.5, "p75": 0.75, "p99": 0.99, "max": 1}
_MOST_LISTED = 5


def dataset_report(data: Dataset, batch_size: int) -> dict[str, Any]:
    """The schema, sizes and outliers, and a budget with the epochs that it gives. Plain JSON."""
    budget = find_budget(data, batch_size)
    epochs = {kind: plan(data, budget, seed=0, packing=kind) for kind in ("tight", "arrival")}
    return {
        "graphs": len(data),
        "splits": {name: len(ids) for name, ids in data.splits.items()},
        "schema": {label: repr(leaf) for label, leaf in spec(data).leaves.items()},
        "sizes": {name: _sizes(sizes) for name, sizes in data.sizes.items()},
        "outliers": {name: _outliers(sizes) for name, sizes in data.sizes.items()},
        "batch_size": batch_size,
        "budget": json.loads(budget.to_json()),
        "code": f"gp.{budget}",
        "epoch": {k: {"steps": len(p), "occupancy": dict(p.occupancy)} for k, p in epochs.items()},
    }


def _sizes(sizes: np.ndarray) -> dict[str, Any]:
    values = np.quantile(sizes, list(_QUANTILES.values()), method="nearest").tolist()
    total = int(sizes.sum(dtype=np.int64))
    return {
        **dict(zip(_QUANTILES, values, strict=True)),
        "total": total,
        "empty": int((sizes == 0).sum()),
    }


def _outliers(sizes: np.ndarray) -> dict[str, Any]:
    """Graphs more than three interquartile ranges above the upper quartile."""
    low, high = np.quantile(sizes, [0.25, 0.75])
    limit = int(high + 3 * max(high - low, 1))
    found = np.flatnonzero(sizes > limit)
    largest = found[np.argsort(-sizes[found], kind="stable")[:_MOST_LISTED]].tolist()
    listed = [{"graph": graph, "rows": int(sizes[graph])} for graph in largest]
    return {"above": limit, "count": len(found), "largest": listed}


def as_text(summary: dict[str, Any]) -> str:
    lines = [f"{summary['path']}: {summary['graphs']} graphs ({summary['format']})"]
    if summary["splits"]:
        lines += ["splits: " + ", ".join(f"{name} {n}" for name, n in summary["splits"].items())]
    lines += ["", "Schema", *_table(list(summary["schema"].items()), "<")]
    heads = ["", *next(iter(summary["sizes"].values()))]
    rows = [[name, *sizes.values()] for name, sizes in summary["sizes"].items()]
    lines += ["", "Rows in a graph", *_table([heads, *rows], ">"), "", "Outliers"]
    for name, found in summary["outliers"].items():
        largest = ", ".join(f"graph {g['graph']} ({g['rows']})" for g in found["largest"])
        text = f"{found['count']} above {found['above']}; largest: {largest}" if largest else "none"
        lines.append(f"  {name}: {text}")
    lines += [
        "",
        f"Budget for --batch-size {summary['batch_size']}",
        f"  budget = {summary['code']}",
    ]
    heads = ["packing", "steps", "graphs/step", *summary["sizes"]]
    rows = [
        [kind, e["steps"], f"{summary['graphs'] / e['steps']:.1f}"]
        + [f"{e['occupancy'][name]:.1%}" for name in summary["sizes"]]
        for kind, e in summary["epoch"].items()
    ]
    return "\n".join(
        [*lines, "", "Steps and occupancy in a shuffled epoch", *_table([heads, *rows], ">")]
    )


def _table(rows: list[Any], align: str) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return [
        "".join(
            f"  {cell!s:{align if i else '<'}{width}}"
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def plot(data: Dataset, summary: dict[str, Any], path: str) -> None:
    """Draw each set's sizes, and its occupancy under both ways of packing."""
    names = list(data.sizes)
    columns = min(len(names) + 1, 3)
    rows = len(names) // columns + 1
    figure = require("matplotlib.figure", "plot").Figure((4 * columns, 3.2 * rows), layout="tight")
    for position, name in enumerate(names, 1):
        axes, sizes = figure.add_subplot(rows, columns, position), data.sizes[name]
        step = int(sizes.max() - sizes.min()) // 50 + 1
        axes.hist(sizes, np.arange(int(sizes.min()), int(sizes.max()) + step + 1, step), log=True)
        axes.set(title=name, xlabel="rows in a graph", ylabel="graphs")
    axes, places = figure.add_subplot(rows, columns, len(names) + 1), np.arange(len(names))
    for shift, (kind, epoch) in zip((0.2, -0.2), summary["epoch"].items(), strict=True):
        shares = [100 * epoch["occupancy"][name] for name in names]
        bars = axes.barh(places + shift, shares, 0.4, label=f"{kind}: {epoch['steps']} steps")
        axes.bar_label(bars, fmt="%.1f", padding=-28, color="white")
    title = f"occupancy at batch size {summary['batch_size']}"
    axes.set(title=title, xlabel="real rows (%)", xlim=(0, 100), yticks=places, yticklabels=names)
    axes.legend(loc="lower left")
    figure.savefig(path)
