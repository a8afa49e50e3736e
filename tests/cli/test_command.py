import json
import shutil
import sys

import pandas as pd
import pytest

import graphpad as gp
from graphpad._cli import plot
from graphpad._cli.command import main

from helpers import assert_same, numbered, write_files

SCHEMA = gp.io.RecordSchema()
SOURCES = {
    "tu": (
        "",
        {"X_A.txt": "1, 2\n", "X_graph_indicator.txt": "1\n1\n", "X_graph_labels.txt": "0\n"},
    ),
    "ogb": (
        "",
        {
            "raw/num-node-list.csv": "2\n",
            "raw/num-edge-list.csv": "1\n",
            "raw/edge.csv": "0,1\n",
            "split/scaffold/train.csv": "0\n",
        },
    ),
    "tables": ("", {"Nodes.csv": "id\na\nb\n", "edges.tsv": "source\ttarget\na\tb\n"}),
    "records": (
        "g.jsonl",
        {
            "g.jsonl": "\n".join(
                json.dumps(SCHEMA.encode_node({"id": i, "type": 0})) for i in (1, 2)
            ),
            "g.schema.json": json.dumps(SCHEMA.columns),
        },
    ),
}


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("kind", SOURCES)
def test_each_format_is_recognised_and_converted(tmp_path, run, kind):
    name, files = SOURCES[kind]
    write_files(tmp_path / "in", files)
    source = json.loads(run("inspect", tmp_path / "in" / name, "--json"))
    assert "wrote 1 graphs" in run("convert", tmp_path / "in" / name, tmp_path / "out")
    store = json.loads(run("inspect", tmp_path / "out", "--json"))
    assert (source["format"], store["format"]) == (kind, "store")
    assert (source["schema"], source["sizes"]) == (store["schema"], store["sizes"])
    assert source["sizes"]["node_0" if kind == "records" else "nodes"]["total"] == 2


def test_reader_options(tmp_path, run):
    write_files(tmp_path / "in", {"nodes.csv": "name,text\na,hi\n", "edges.csv": "u,v\na,a\n"})
    run(
        "convert",
        tmp_path / "in",
        tmp_path / "out",
        "--node-id=name",
        "--source=u",
        "--target=v",
        "--ignore=text",
    )
    assert_same(gp.Dataset.open(tmp_path / "out")[0], gp.Graph.from_edges([0], [0], 1))


def test_the_options_for_tables(tmp_path, run):
    files = {"p.txt": "7 1 0 5 6 red g\n9 0 1 7 8 blue g\n", "c.txt": "9 7\n", "g.txt": "g first\n"}
    write_files(tmp_path / "in/data", files)
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    options = """--nodes data/p.txt --edges data/c.txt --graphs data/g.txt
        --node-columns id,w*,x,y,colour,graph_id --edge-columns source,target
        --graph-columns graph_id,name --groups position=x,y --classes colour --info name"""
    run("convert", archive, tmp_path / "out", *options.split())
    data = gp.Dataset.open(tmp_path / "out")
    nodes = {name: values.tolist() for name, values in data[0].nodes.items()}
    assert nodes == {"w": [[1, 0], [0, 1]], "position": [[5, 6], [7, 8]], "colour": [1, 0]}
    assert (data.info["name"].tolist(), data[0].senders.tolist()) == (["first"], [1])


def test_the_options_that_settle_a_doubt(tmp_path, run):
    edges = "user;film;w;day;tag\n1;2;1.200;01/02/1970;a\n2;1;3;02/02/1970;A\n"
    write_files(tmp_path, {"e.csv": edges})
    options = "--source user --target film --one-kind --decimal , --classes tag --verbatim tag"
    for form in ("%m/%d/%Y", "day=%m/%d/%Y"):
        run(
            "convert", tmp_path / "e.csv", tmp_path / "out", *options.split(), "--date-format", form
        )
        found = {name: x.tolist() for name, x in gp.Dataset.open(tmp_path / "out")[0].edges.items()}
        assert found == {"w": [1200, 3], "day": [86400, 32 * 86400], "tag": [1, 0]}


def test_tables_that_refer_to_each_other(tmp_path, run):
    files = {"films.csv": "id,year,name\n5,1995,A\n2,2001,B\n", "r.csv": "user,film,stars\n2,2,4\n"}
    write_files(tmp_path / "in/db", files | {"ratings.csv": files["r.csv"], "README.txt": "Hello"})
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    options = """--keys films=id --references ratings.user=users --references ratings.film=films
        --edges ratings --columns films=year""".split()  # noqa: SIM905
    expected = gp.io.read_relational(
        archive,
        keys={"films": "id"},
        references={"ratings": {"user": "users", "film": "films"}},
        edges=["ratings"],
        ignore=["name"],
    )
    assert expected[0].sets["ratings"].receivers.values.tolist() == [1]
    for named in ([], ["--tables", "films=db/films.csv", "--tables", "ratings=db/r.csv"]):
        run("convert", archive, tmp_path / "out", *options, *named)
        assert_same(gp.Dataset.open(tmp_path / "out").graph, expected.graph)
    assert "rev_ratings" in run("inspect", archive, *options)


def test_an_edge_list_is_recognised_in_each_form(tmp_path, run, capsys):
    write_files(tmp_path, {"in/g/edges.csv": "source,target\na,b\nb,c\n"})
    edges = pd.read_csv(tmp_path / "in/g/edges.csv")
    edges.to_parquet(tmp_path / "e.parquet")
    (tmp_path / "spark/edges").mkdir(parents=True)
    edges.to_parquet(tmp_path / "spark/edges/part-0.parquet")
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    for path in ("in/g", "in/g/edges.csv", "e.parquet", "spark", archive):
        assert json.loads(run("inspect", tmp_path / path, "--json"))["sizes"]["nodes"]["total"] == 3
    write_files(tmp_path, {"in/g/edges.csv.gz": "source,target\na,b\n"})
    assert main(["inspect", str(tmp_path / "in/g")]) == 1
    assert "differ" in capsys.readouterr().err


def test_the_report_has_outliers_a_budget_to_paste_and_a_plot(tmp_path, run):
    data = numbered([10] * 40 + [90] + [12] * 40, [20] * 81)
    data.save(tmp_path / "store")
    text = run("inspect", tmp_path / "store", "--batch-size", 16, "--plot", tmp_path / "plot.png")
    budget = eval(text.split("budget = ")[1].splitlines()[0])
    assert budget == gp.find_budget(data, 16)
    assert "nodes: 1 above 18; largest: graph 40 (90)" in text
    assert text.splitlines()[-2].split()[:2] == ["tight", str(len(gp.plan(data, budget, seed=0)))]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "nowhere"], "nowhere does not exist"),
        (["inspect", "in/X_A.txt"], "cannot tell the format"),
        (["inspect", "in", "--batch-size", "0"], "at least 1"),
        (["inspect", "in", "--batch-size", "x"], "invalid int"),
        (["inspect", "in", "--no-reverse-edges"], "does not apply"),
        (["inspect", "in", "--plot", "x.png"], 'pip install ".[plot]"'),
        (["convert", "in", "in"], "not a graphpad store"),
        ([], "required"),
    ],
)
def test_a_failure_is_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    write_files(tmp_path / "in", SOURCES["tu"][1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(arguments))
    out, err = capsys.readouterr()
    assert stop.value.code in (1, 2)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_info_and_attrs_are_shown_as_text_and_survive_convert(tmp_path, run):
    info = {"name": ["a\nb", *"cdefg"], "\x1b[2J": [0.5, float("nan"), 1, 2, 3, 4]}
    numbered([1] * 6).replace(info=info, attrs={"cutoff": 5.0}).save(tmp_path / "a")
    run("convert", tmp_path / "a", tmp_path / "b")
    lines = [" ".join(line.split()) for line in run("inspect", tmp_path / "b").splitlines()]
    assert r"name text 'a\nb', 'c', 'd', 'e', 'f', ..." in lines
    assert r"\x1b[2J float64 0.5, nan, 1.0, 2.0, 3.0, ..." in lines
    assert "cutoff 5.0" in lines
    report = json.loads(run("inspect", tmp_path / "b", "--json"))
    assert (report["attrs"], report["info"]["name"]["first"][0]) == ({"cutoff": 5.0}, "a\nb")


def test_the_plot_names_the_data_marks_the_budget_and_hides_nothing(tmp_path, run):
    name, path = r"$\bad{$", tmp_path / "$x^$"
    data = gp.Dataset(gp.Graph({name: gp.NodeSet([0, 3, 5, 40] * 20), "no": gp.NodeSet([0] * 80)}))
    data.save(path)
    figure = plot.draw(data, json.loads(run("inspect", path, "--json")))
    figure.draw_without_rendering()
    sizes = figure.axes[0]
    assert (figure.get_suptitle(), sizes.get_title()) == (f"{path}: 80 graphs", name)
    assert sum(bar.get_height() for bar in sizes.patches) == 80
    budget = gp.find_budget(data, 32)[name]
    assert sizes.lines[0].get_xdata()[0] == budget < sizes.get_xlim()[1]
    legend = figure.legends[0].get_window_extent()
    assert not any(axes.get_legend() or legend.overlaps(axes.bbox) for axes in figure.axes)
