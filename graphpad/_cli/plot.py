"""The picture that `graphpad inspect --plot` draws."""

from typing import Any

import numpy as np

from .._core.extras import require
from .._data.dataset import Dataset
from .summary import printable

_BINS = 60
# Names are users' text. With this, a dollar sign in one does not start a formula.
_PLAIN_TEXT = {"parse_math": False, "usetex": False}


def draw(data: Dataset, summary: dict[str, Any]) -> Any:
    """A figure of each set's sizes beside its budget, and of the occupancy under both packings."""
    names = list(data.sizes)
    columns = min(len(names) + 1, 3)
    rows = len(names) // columns + 1
    figure_class = require("matplotlib.figure", "plot").Figure
    figure = figure_class((4 * columns, 3.2 * rows + 0.7), layout="constrained")
    figure.suptitle(printable(f"{summary['path']}: {len(data):,} graphs"), **_PLAIN_TEXT)
    for position, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, position)
        axes.set_title(printable(name), **_PLAIN_TEXT)
        budget_line = _draw_sizes(axes, data.sizes[name], summary["budget"]["sets"][name])
    bars = _draw_occupancy(figure.add_subplot(rows, columns, len(names) + 1), names, summary)
    figure.legend(handles=[budget_line, *bars], loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_sizes(axes: Any, sizes: np.ndarray, budget: int) -> Any:
    """A budget holds many graphs, so only a logarithmic axis shows it beside their sizes."""
    low, high = int(sizes.min()), max(int(sizes.max()), budget)
    edges = np.unique(np.geomspace(low + 1, high + 2, _BINS).round()) - 1.5
    axes.hist(sizes, edges, log=True, color="0.55")
    axes.set_xscale("symlog", linthresh=10)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="rows in a graph", ylabel="graphs", xlim=(edges[0], 1.6 * edges[-1] + 1))
    axes.set_ylim(bottom=0.5)
    place = {
        "xycoords": ("data", "axes fraction"),
        "xytext": (3, -4),
        "textcoords": "offset points",
    }
    axes.annotate(f"{budget:,}", (budget, 1), rotation=90, va="top", color="C3", **place)
    return axes.axvline(budget, color="C3", linestyle="--", label="budget: the rows in a batch")


def _draw_occupancy(axes: Any, names: list[str], summary: dict[str, Any]) -> list[Any]:
    places, groups = np.arange(len(names)), []
    for shift, (kind, epoch) in zip((-0.2, 0.2), summary["epoch"].items(), strict=True):
        shares = [100 * epoch["occupancy"][name] for name in names]
        label = f"{kind} packing: {epoch['steps']:,} steps"
        groups.append(axes.barh(places + shift, shares, 0.4, label=label))
        axes.bar_label(groups[-1], fmt="%.1f", padding=3)
    title = f"occupancy at batch size {summary['batch_size']}"
    axes.set(title=title, xlabel="real rows (%)", xlim=(0, 118), xticks=range(0, 101, 25))
    axes.set_yticks(places, list(map(printable, names)), **_PLAIN_TEXT)
    axes.invert_yaxis()
    return groups
