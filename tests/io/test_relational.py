"""Tables that refer to each other, against pandas' merges."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import graphpad as gp

from helpers import assert_same, write_files

FILES = {
    "films.csv": "film,title,genre,year\n5,A,drama,1995\n2,B,\\N,2001\n",
    "ratings.csv": "user,film,stars,day\n9,2,4.5,1970-01-02\n2,,1,1970-01-03\n2,5,3,1970-01-01\n",
}
SCHEMA = {
    "keys": {"films": "film"},
    "references": {"ratings": {"user": "users", "film": "films"}},
    "edges": ["ratings"],
    "classes": ["genre"],
    "ignore": ["films.title"],
}


@pytest.fixture
def read(tmp_path):
    def read(files=FILES, **changes):
        write_files(tmp_path, FILES | files)
        return gp.io.read_relational(tmp_path, **SCHEMA | changes)

    return read


def pairs_in(data, name):
    edges = data[0].sets[name]
    return np.stack([edges.senders.values, edges.receivers.values], axis=1).tolist()


def test_a_table_of_edges(read, tmp_path):
    data, ids = read(return_ids=True)
    ends = gp.Index([1, 0], "users"), gp.Index([1, 0], "films")
    features = {"stars": np.float32([4.5, 3]), "day": np.int64([86400, 0])}
    expected = {
        "films": gp.NodeSet(2, {"genre": np.int32([0, -1]), "year": np.int32([1995, 2001])}),
        "users": gp.NodeSet(2),
        "ratings": gp.EdgeSet(2, *ends, features),
        "rev_ratings": gp.EdgeSet(2, *ends[::-1], features),
    }
    assert_same(data.graph, gp.Graph(expected))
    assert {name: own.tolist() for name, own in ids.items()} == {"films": [5, 2], "users": [2, 9]}
    assert data.attrs["classes"] == {"films": {"genre": ["drama"]}}
    data.save(tmp_path / "store")
    sampler = gp.LinkSampler(
        gp.Dataset.open(tmp_path / "store"), [0, 1], [2], 2, name="ratings", negatives=0
    )
    assert len(gp.Loader(sampler, sampler.budget())) == 1


def test_choosing_the_features(read):
    films = read(columns={"films": ["year", "film"]})[0].sets["films"].features
    assert_same(films, {"film": np.int32([5, 2]), "year": np.int32([1995, 2001])})
    assert read(columns={"films": []})[0].sets["films"].features is None
    data = read(groups={"ratings.both": ["stars", "day"]}, classes={"genre": ["crime", "drama"]})
    assert data[0].sets["ratings"].features["both"].tolist() == [[4.5, 86400], [3, 0]]
    assert data[0].sets["films"].features["genre"].tolist() == [1, -1]


def test_text_ids_with_no_table(read):
    ratings = "user,film\nNA,2\n\\N,2\nbo,NULL\nann,5\n"
    data, ids = read({"ratings.csv": ratings}, return_ids=True)
    assert (ids["users"].tolist(), pairs_in(data, "ratings")) == (
        ["NA", "ann", "bo"],
        [[0, 1], [1, 0]],
    )


@pytest.mark.parametrize(
    ("files", "changes", "message"),
    [
        (
            {"ratings.csv": "user,film\n1,2\n1,7\n"},
            {},
            'line 3: "film" is 7, which is not in "film" of .*films.csv; 1 of 2',
        ),
        (
            {"films.csv": FILES["films.csv"] + "5,C,x,1\n"},
            {},
            "line 4: the key 5 is also at .*line 2",
        ),
        ({"films.csv": FILES["films.csv"] + "\\N,C,x,1\n"}, {}, 'line 4: "film" is empty or null'),
        ({"films.csv": FILES["films.csv"] + "Total,,,1\n"}, {}, "line 4: 'Total' is no integer"),
        ({"ratings.csv": "user,film\nAl,2\nal,2\n"}, {}, "'al' and 'Al' may be one"),
        ({}, {"ignore": []}, "line 2, column \"title\": 'A' is not a number.*ignore.*columns"),
        ({}, {"ignore": ["ratings.title"]}, r"ignore names \['ratings.title'\]"),
        ({}, {"columns": {"films": ["yaer"]}}, r"columns\[\"films\"\] names \['yaer'\]"),
        ({}, {"keys": {"films": "id"}}, 'films.csv has no column "id".*keys or references'),
        ({}, {"references": {"ratings": {"user": "u", "film": "films.film"}}}, 'called "films"'),
        (
            {"ratings.csv": "user,film,note\n1,2,good\n"},
            {"ignore": [], "classes": []},
            r"such values: \['films.title', 'films.genre', 'ratings.note'\]",
        ),
        ({"ratings.csv": "user,film\n1,2\n,\n"}, {"edges": []}, "line 3: every value is empty"),
        ({"ratings.csv": "user\tfilm\n\t\n1\t2\n"}, {"edges": []}, "line 2: every value is empty"),
        ({}, {"keys": {}}, 'refers to "films", which has no key'),
        ({}, {"keys": {"movies": "id"}}, 'has 0 tables called "movies"'),
        ({}, {"edges": ["films"]}, "has 0 references, and an edge has two ends"),
        ({}, {"edges": ["rating"]}, r"edges names \['rating'\]"),
        ({}, {"references": {"ratings": {"user": "ratings", "film": "films"}}}, "rows are edges"),
        ({}, {"references": {"ratings": {"user": "u", "film": "Film"}}}, 'called "films"'),
        ({}, {"references": {"ratings": {"user": "rev_ratings", "film": "films"}}}, "two sets"),
    ],
)
def test_faults(read, files, changes, message):
    with pytest.raises(ValueError, match=message):
        read(files, **changes)


def random_database(rng):
    """Synthetic tables with keys of several kinds, which refer to each other and to themselves."""
    keys, references, tables = {}, {}, {}
    pools = {"free": pd.array(rng.permutation(9) - 3, "Int64")}
    for name in map("t{}".format, range(rng.integers(1, 5))):
        ids = rng.permutation(rng.integers(0, 30))
        kinds = (ids, ids * 10**15 + 1, [f'{name}, "{i}"' for i in ids])
        kind = rng.integers(3)
        keys[name], pools[name] = "key", pd.array(kinds[kind], "string" if kind == 2 else "Int64")
        tables[name] = pd.DataFrame({"key": pools[name]})
    tables["links"] = pd.DataFrame(index=range(rng.integers(0, 40)))
    for name, table in tables.items():
        table["x"] = rng.integers(99, size=len(table)) / 4
        table["when"] = pd.to_datetime(rng.integers(-(2**31), 2**32, len(table)), unit="s")
        for column in map("ref{}".format, range(2 if name == "links" else rng.integers(3))):
            target = str(rng.choice(list(pools)))
            rows = rng.integers(
                -rng.integers(2) if len(pools[target]) else -1, len(pools[target]), len(table)
            )
            table[column] = pools[target].take(rows, allow_fill=True)
            references.setdefault(name, {})[column] = target
    return tables, keys, references


def merged(table, column, ids):
    """The number of each row that has a reference, and of the row that it names."""
    left = pd.DataFrame({"id": table[column], "row": range(len(table))}).dropna()
    right = pd.DataFrame({"id": ids, "named": range(len(ids))})
    return left.merge(right, on="id").sort_values("row")[["row", "named"]]


@pytest.mark.parametrize("seed", range(40))
def test_random_schemas_against_merges(tmp_path, seed):
    rng = np.random.default_rng(seed)
    tables, keys, references = random_database(rng)
    given = dict(tables)
    for name, table in tables.items():
        if (kind := rng.integers(3)) == 1:
            table.to_parquet(path := tmp_path / f"{name}.parquet")
        elif kind == 2:
            gap = rng.choice(["", "\\N", "NULL"])
            table.to_csv(path := tmp_path / f"{name}.csv", index=False, na_rep=gap)
        given[name] = path if kind else table
    data, ids = gp.io.read_relational(
        given, keys=keys, references=references, edges=["links"], return_ids=True
    )

    expected_ids = {name: tables[name]["key"] for name in keys}
    links = [(name, *pair) for name, own in references.items() for pair in own.items()]
    if free := [tables[name][column] for name, column, target in links if target == "free"]:
        expected_ids["free"] = pd.concat(free).dropna().drop_duplicates().sort_values()
    assert {k: x.tolist() for k, x in ids.items()} == {
        k: x.tolist() for k, x in expected_ids.items()
    }
    expected, ends = {}, []
    for name, column, target in links:
        found = merged(tables[name], column, expected_ids[target].array)
        if name == "links":
            ends.append(found)
        else:
            expected[f"{name}__{column}__{target}"] = found.to_numpy().tolist()
            expected[f"{target}__rev_{column}__{name}"] = found.to_numpy()[:, ::-1].tolist()
    both = ends[0].merge(ends[1], on="row").to_numpy()
    expected |= {"links": both[:, 1:].tolist(), "rev_links": both[:, :0:-1].tolist()}
    assert set(data.sizes) == {*expected, *expected_ids}
    assert {name: pairs_in(data, name) for name in expected} == expected
    for name, table in (
        tables | dict.fromkeys(["links", "rev_links"], tables["links"].iloc[both[:, 0]])
    ).items():
        features = data[0].sets[name].features
        assert features["x"].tolist() == table["x"].tolist()
        assert features["when"].tolist() == [time.timestamp() for time in table["when"]]


def frames_in(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".csv")]
        read = lambda name: pd.read_csv(archive.open(name), na_values=["\\N"])  # noqa: E731
        return {name.split("/")[1].removesuffix(".csv"): read(name) for name in names}


def test_movielens(data_dir):
    path = data_dir / "tables/ml-latest-small.zip"
    data, ids = gp.io.read_relational(
        {name: path / f"ml-latest-small/{name}.csv" for name in ("ratings", "movies")},
        keys={"movies": "movieId"},
        references={"ratings": {"userId": "users", "movieId": "movies"}},
        edges=["ratings"],
        ignore=["title"],
        classes=["genres"],
        return_ids=True,
    )
    assert [data.sizes[name][0] for name in ("users", "movies", "ratings")] == [610, 9742, 100836]
    ratings, edges = frames_in(path)["ratings"], data[0].sets["ratings"]
    assert ids["users"][edges.senders.values].tolist() == ratings["userId"].tolist()
    assert ids["movies"][edges.receivers.values].tolist() == ratings["movieId"].tolist()
    assert edges.features["timestamp"].tolist() == ratings["timestamp"].tolist()
    with pytest.raises(ValueError, match="523 ids are on both sides"):
        gp.io.read_tables(edges=ratings, source="userId", target="movieId")


def test_formula_one(data_dir):
    frames = frames_in(data_dir / "tables/f1.zip")
    keys = {name + "s": name + "Id" for name in ("circuit", "constructor", "driver", "race")}
    keys |= {"status": "statusId", "seasons": "year"}
    references = {
        name: {key: target for target, key in keys.items() if key in frame and target != name}
        for name, frame in frames.items()
    }
    words = ["*ref", "*name", "url", "code", "location", "*text", "*time", "q?", "duration"]
    data = gp.io.read_relational(
        data_dir / "tables/f1.zip",
        keys=keys,
        references=references,
        ignore=words,
        classes=["country", "nationality", "status"],
    )
    assert {name: data.sizes[name][0] for name in frames} == {k: len(x) for k, x in frames.items()}
    for name, own in references.items():
        for column, target in own.items():
            expected = merged(frames[name], column, frames[target][column]).to_numpy().tolist()
            assert pairs_in(data, f"{name}__{column}__{target}") == expected
    for name, column in (("drivers", "dob"), ("races", "date"), ("races", "sprint_date")):
        expected = (pd.to_datetime(frames[name][column]) - pd.Timestamp(0)).dt.total_seconds()
        np.testing.assert_array_equal(data[0].sets[name].features[column], expected)
    results = data[0].sets["results"].features
    np.testing.assert_array_equal(results["milliseconds"], frames["results"]["milliseconds"])


def test_a_reference_in_a_column_with_no_name_is_not_taken_for_the_key():
    people = pd.DataFrame({"id": [1, 2]}, index=[2, 1])
    data, ids = gp.io.read_relational(
        {"people": people},
        keys={"people": "id"},
        references={"people": {"": "people"}},
        return_ids=True,
    )
    assert ids["people"].tolist() == [1, 2]
    assert data[0].sets["people____people"].receivers.values.tolist() == [1, 0]
