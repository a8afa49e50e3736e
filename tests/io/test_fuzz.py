"""Random files, saved in random ways and damaged at random, give the right graph or a ValueError.

Each kind of damage leaves no doubt about what is right: it adds lines that hold no data, or it
spoils a row, so that no result is right. Noise has no right answer, and must only not crash.
"""

import csv
import io
import random

import numpy as np
import pytest

import graphpad as gp

from helpers import write_files

SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 8))]
TRIALS = 40
GAPS = ["#N/A", "#REF!", "\\N", ""]


def saved(rng, rows, separator):
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(rows)
    return text.getvalue().splitlines()


def encoded(rng, lines):
    end = rng.choice(["\n", "\r\n", "\r"])
    text = end.join(lines) + rng.choice([end, "", end * 3])
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def with_clutter(rng, lines, first, clutter):
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(first, len(lines)), rng.choice(["", "  ", "# a note", *clutter]))
    return lines


def with_noise(rng, raw):
    raw = bytearray(raw)
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, len(raw))
        raw[at : at + rng.randrange(4)] = rng.choices(
            b'",;\t |#%\n\r.-+eE019:=R\\\0\xff', k=rng.randrange(3)
        )
    return bytes(raw[: rng.choice([None, None, rng.randint(0, len(raw))])])


def outcome(read):
    """What `read` returns, or `None` for a `ValueError`, which must say where the fault lies."""
    try:
        return read()
    except ValueError as error:
        message = str(error)
    assert any(place in message for place in (".csv", ".txt", ".xyz", "ignore names")), message
    return None


@pytest.fixture(params=SEEDS)
def rng(request, monkeypatch):
    monkeypatch.setattr("graphpad.io._shared.files.BLOCK", [40, 1 << 20][request.param % 2])
    return random.Random(request.param)


def spoil(rng, rows, ids):
    """Damage a row. `ids` are the places of the id columns."""
    row = rng.choice(rows)
    match rng.randrange(4):
        case 0:
            row[rng.choice(ids)] = rng.choice(GAPS)
        case 1:
            row.append("7")
        case 2:
            del row[rng.choice(ids)]
        case 3:
            row[-1] = rng.choice(["1.2.3", "1_0", "5 kg", "--1", "1e"])


def test_tables(rng, tmp_path):
    def read():
        data, ids, _ = gp.io.read_tables(edges=tmp_path / "e.csv", ignore="note", return_ids=True)
        columns = ids[data[0].senders], ids[data[0].receivers], data[0].edges["w"]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    for _ in range(TRIALS):
        names = rng.choice(
            [
                range(9),
                range(2**62, 2**62 + 9),
                ["NA", "b c", 'd"', "é,;", "#e"],
                ["007", "012", "03"],
            ]
        )
        edges = [
            (*rng.sample(names, 2), rng.randint(-99, 99) / 4) for _ in range(rng.randint(1, 9))
        ]
        separator, notes = rng.choice(",;\t|"), ["", "x", "a, b", '5"', "NA"]
        rows = [[str(a), str(b), rng.choice(notes), str(w)] for a, b, w in edges]
        if separator != "," and rng.random() < 0.5:
            rows = [[*row[:3], row[3].replace(".", ",")] for row in rows]
        if is_spoiled := rng.random() < 0.3:
            spoil(rng, rows, [0, 1])
        lines = saved(rng, [["source", "target", "note", "w"], *rows], separator)
        if has_strays := len(rows) > 1 and rng.random() < 0.2:
            first, last = sorted(rng.sample(range(1, len(lines)), 2))
            lines[first] = separator.join(["1", "2", '"a', "3"])
            lines[last] = separator.join(["1", "2", rng.choice(['b"', "b"]), "3"])
        lines = with_clutter(rng, lines, 1, [lines[0], "\ufeff" + lines[0], separator * 3])
        raw = encoded(rng, rng.choice([[], ["My edges", ""], ["# made by a script"]]) + lines)
        write_files(tmp_path, {"e.csv": raw})
        assert outcome(read) == (None if is_spoiled or has_strays else edges), raw
        write_files(tmp_path, {"e.csv": with_noise(rng, raw)})
        outcome(lambda: gp.io.read_tables(edges=tmp_path / "e.csv", ignore="note"))


def test_tu(rng, tmp_path):
    def read():
        graph = gp.io.read_tu(tmp_path).graph
        ends = np.stack([graph.senders, graph.receivers], axis=1) + 1
        owners = gp.graph_ids(graph, "nodes")[:, None] + 1
        columns = ends, owners, graph.globals["label"][:, None], graph.nodes["attributes"]
        return [column.tolist() for column in columns]

    for _ in range(TRIALS):
        count = rng.randint(1, 3)
        expected = [
            [[3 * k + rng.randint(1, 3) for _ in "ab"] for k in range(count) for _ in range(2)],
            [[k // 3 + 1] for k in range(3 * count)],
            [[rng.randint(-1, 1)] for _ in range(count)],
            [[rng.randint(-99, 99) / 4 for _ in "xy"] for _ in range(3 * count)],
        ]
        tables = [[list(map(str, row)) for row in rows] for rows in expected]
        if is_spoiled := rng.random() < 0.3:
            spoil(rng, rng.choice([tables[0], tables[1], tables[3]]), [0])
        names, separator = (
            ("A", "graph_indicator", "graph_labels", "node_attributes"),
            rng.choice(",;\t "),
        )
        files = {
            f"X_{name}.txt": encoded(
                rng, with_clutter(rng, [separator.join(x) for x in rows], 0, [])
            )
            for name, rows in zip(names, tables, strict=True)
        }
        write_files(tmp_path, files)
        assert outcome(read) == (None if is_spoiled else expected), files
        name = rng.choice(list(files))
        write_files(tmp_path, {name: with_noise(rng, files[name])})
        outcome(lambda: gp.io.read_tu(tmp_path))


def test_xyz(rng, tmp_path):
    pytest.importorskip("ase")

    def read():
        return [
            (x.globals["energy"][0], x.nodes["numbers"].tolist(), x.nodes["positions"].tolist())
            for x in gp.io.read_xyz(tmp_path / "a.xyz")
        ]

    for _ in range(TRIALS):
        frames, lines, ends = [], [], []
        exponent = rng.choice(["", "e+00", "D+00", "*^0"])
        header = rng.choice(
            ["", " Properties=species:S:1:pos:R:3", " properties=species:S:1:pos:R:3"]
        )
        for _ in range(rng.randint(1, 3)):
            symbols = rng.choices(["H", "O1", "Cl"], k=rng.randint(1, 4))
            positions = [[rng.randint(-999, 999) / 8 for _ in "xyz"] for _ in symbols]
            numbers = [{"H": 1, "O1": 8, "Cl": 17}[symbol] for symbol in symbols]
            frames.append((rng.randint(-99, 99) + 0.5, numbers, positions))
            lines += [str(len(symbols)), f"energy={frames[-1][0]}{header}"]
            for symbol, position in zip(symbols, positions, strict=True):
                lines.append(" ".join([symbol, *(f"{x:.3f}{exponent}" for x in position)]))
            ends.append(len("\n".join(lines)))
        text = "\n".join(lines) + "\n"
        write_files(tmp_path, {"a.xyz": text})
        assert read() == frames, text

        end = rng.randrange(len(text))  # A file that is cut between two frames is a whole one.
        write_files(tmp_path, {"a.xyz": text[:end]})
        assert outcome(read) in (None, frames[: sum(own <= end for own in ends)]), text[:end]
        at = rng.randrange(len(lines))
        changed = lines[:at] + lines[at : at + 1] * rng.choice([0, 2]) + lines[at + 1 :]
        write_files(tmp_path, {"a.xyz": "\n".join(changed) + "\n"})
        assert outcome(read) is None, changed
        write_files(tmp_path, {"a.xyz": with_noise(rng, text.encode())})
        outcome(lambda: gp.io.read_xyz(tmp_path / "a.xyz"))
