"""Records as a Markdown table and as a chart."""

import statistics
from pathlib import Path

from .timing import Figure, Record

# The title of each panel of the chart, with the suite and the figure that it shows.
CHARTED = {
    "A training epoch, beside PyG": ("steps", "times PyG"),
    "Batching a shuffled epoch, beside jraph": ("epochs", "times jraph"),
    "Sampling, beside PyG": ("sampling", "times PyG"),
    "Finding neighbours, beside jax-md": ("atoms", "times jax-md"),
}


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


def chart(suites: dict[str, list[Record]], path: Path) -> None:
    """Every speed-up over the main peer of each suite in `CHARTED`, with its spread."""
    import matplotlib
    import matplotlib.figure
    import matplotlib.ticker

    panels = {
        title: [
            (r["work"], f) for r in suites.get(suite, []) for f in r["figures"] if f["name"] == name
        ]
        for title, (suite, name) in CHARTED.items()
    }
    panels = {title: rows for title, rows in panels.items() if rows}
    if not panels:
        return
    heights = [len(rows) for rows in panels.values()]
    picture = matplotlib.figure.Figure(
        (9, 0.24 * sum(heights) + 0.5 * len(heights) + 0.5), layout="constrained"
    )
    grid = picture.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
    for axes, (title, rows) in zip(grid[:, 0], panels.items(), strict=True):
        for row, (_, figure) in enumerate(rows):
            axes.barh(row, figure["value"] - 1, left=1, color="#0b7285")
            axes.plot([figure["low"], figure["high"]], [row, row], color="#212529")
            axes.text(1.05 * max(figure["high"], 1), row, _number(figure["value"]), va="center")
        axes.set_yticks(range(len(rows)), [work.split(":")[0] for work, _ in rows])
        axes.set_title(title, loc="left", fontweight="bold")
        axes.axvline(1, color="#212529", linewidth=0.8)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    axes.set(xscale="log", xlabel="Times as fast as the peer (the median and its spread)")
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        picture.savefig(path, metadata={"Date": None})
