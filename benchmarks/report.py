"""Records as a Markdown table and as a chart."""

from pathlib import Path

from .timing import Record


def table(records: list[Record]) -> str:
    lines = ["| Work | Median ms (range) | Result |", "|---|---|---|"]
    for record in records:
        times = [
            f"{name}: {_ms(t['median'])} ({_ms(t['min'])} to {_ms(t['max'])})"
            for name, t in record["seconds"].items()
        ]
        figures = []
        for figure in record["figures"]:
            text = f"{figure['name']}: {_number(figure['value'])}"
            if "target" in figure:
                text = (
                    f"**{text}** (target {figure['target']}{'' if figure['met'] else ': missed'})"
                )
            figures.append(text)
        lines.append(f"| {record['work']} | {'<br>'.join(times)} | {'<br>'.join(figures)} |")
    return "\n".join(lines)


def _ms(seconds: float) -> str:
    return _number(seconds * 1000)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def chart(records: list[Record], path: Path) -> None:
    """Milliseconds for an epoch, wherever more peers than jraph ran (or else everywhere)."""
    import matplotlib
    from matplotlib.figure import Figure

    most = max(len(record["seconds"]) for record in records)
    records = [record for record in records if len(record["seconds"]) == most][:4]
    rows = (len(records) + 1) // 2
    picture = Figure((10, 2.4 * rows), layout="tight")
    for position, record in enumerate(records, 1):
        axes = picture.add_subplot(rows, 2, position)
        names = sorted(record["seconds"], key=lambda name: -record["seconds"][name]["median"])
        medians, lows, highs = (
            [1000 * record["seconds"][n][k] for n in names] for k in ("median", "min", "max")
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
