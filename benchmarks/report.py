"""Records as a Markdown table and as a chart."""

import statistics
from pathlib import Path

from .timing import Figure, Record


def table(records: list[Record]) -> str:
    """A row for each contender, with its median and range, and then one for each figure."""
    lines = ["| Work | Measure | Value | Spread | Target |", "|---|---|---|---|---|"]
    for record in records:
        rows = [
            [name, f"{_ms(statistics.median(s))} ms", _span(1000 * min(s), 1000 * max(s)), ""]
            for name, s in record["seconds"].items()
        ]
        rows += map(_figure_row, record["figures"])
        for number, cells in enumerate(rows):
            lines.append("| " + " | ".join(["" if number else record["work"], *cells]) + " |")
    return "\n".join(lines)


def _figure_row(figure: Figure) -> list[str]:
    cells = [figure["name"], _number(figure["value"]), _span(figure["low"], figure["high"])]
    if "verdict" not in figure:
        return [*cells, ""]
    side = "most" if figure["least"] is None else "least"
    target = f"at {side} {figure[side]:,g}: {figure['verdict']}"
    return [f"**{cells[0]}**", f"**{cells[1]}**", cells[2], target]


def _span(low: float, high: float) -> str:
    return "" if low == high else f"{_number(low)} to {_number(high)}"


def _ms(seconds: float) -> str:
    return _number(seconds * 1000)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def chart(records: list[Record], path: Path) -> None:
    """Milliseconds for an epoch, wherever more peers than jraph ran (or else everywhere)."""
    import matplotlib
    import matplotlib.figure

    most = max(len(record["seconds"]) for record in records)
    records = [record for record in records if len(record["seconds"]) == most][:4]
    rows = (len(records) + 1) // 2
    picture = matplotlib.figure.Figure((10, 2.6 * rows), layout="tight")
    for position, record in enumerate(records, 1):
        axes = picture.add_subplot(rows, 2, position)
        names = sorted(
            record["seconds"], key=lambda name: -statistics.median(record["seconds"][name])
        )
        medians, lows, highs = (
            [1000 * pick(record["seconds"][n]) for n in names]
            for pick in (statistics.median, min, max)
        )
        errors = [
            [abs(m - x) for m, x in zip(medians, ends, strict=True)] for ends in (lows, highs)
        ]
        colours = [
            {"graphpad": "#0b7285", "plain copy": "#dee2e6"}.get(n, "#adb5bd") for n in names
        ]
        bars = axes.barh(names, medians, xerr=errors, color=colours, ecolor="#495057")
        axes.bar_label(bars, [_number(median) for median in medians], padding=4)
        axes.set(title=record["work"], xlabel="ms for a shuffled epoch (log scale)", xscale="log")
        axes.set_xlim(min(lows) / 2, max(highs) * 4)
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        picture.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
