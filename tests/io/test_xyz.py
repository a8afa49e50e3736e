import gzip
import json

import jax
import numpy as np
import pytest

import graphpad as gp
from graphpad._cli.command import main

from atoms import compiled_radius, edge_rows
from helpers import assert_same

ase = pytest.importorskip("ase")
ase_io = pytest.importorskip("ase.io")

TWO_FRAMES = """2
Lattice="3 0 0 1 3 0 0 0 3" Properties=species:S:1:pos:R:3:forces:R:3 energy=-1.5 mu=0 id=007 step=1
H 0 0 0 1 2 3
O 1 0 0 4 5 6
1
Properties=species:S:1:pos:R:3:site:S:1 mu=1.5 note="" id="café 1" step=2 pbc="F F F"
C 0 0 0.5 top
"""
FILES = [
    "Au_923.xyz",
    "Cu_df2_1k.extxyz",
    "SPICE_small_with_charges.xyz",
    "carbon_allotropes.xyz",
    "lj-nucleus.xyz",
    "qm9_reduced_100.xyz",
    "small_materials_test.extxyz",
]


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.xyz", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return gp.io.read_xyz(tmp_path / name, **options)

    return read


CLEAN = TWO_FRAMES.replace("id=007", "id=x007")


def test_frames_with_different_keys(read, tmp_path, monkeypatch):
    monkeypatch.setattr("graphpad.io._atoms.datasets._CHUNK_ATOMS", 1)
    data = read(TWO_FRAMES)
    nan = np.nan
    nodes = {
        "forces": np.array([[1, 2, 3], [4, 5, 6], [nan] * 3]),
        "numbers": np.int32([1, 8, 6]),
        "positions": np.array([[0, 0, 0], [1, 0, 0], [0, 0, 0.5]]),
    }
    globals_ = {
        "cell": np.array([[[3.0, 0, 0], [1, 3, 0], [0, 0, 3]], np.zeros((3, 3))]),
        "energy": np.array([-1.5, nan]),
        "mu": np.array([0, 1.5]),
        "pbc": np.array([[True] * 3, [False] * 3]),
        "step": np.array([1, 2]),
    }
    assert_same(data.graph, gp.Graph({"nodes": gp.NodeSet([2, 1], nodes)}, globals_))
    info = {"id": ["007", "café 1"], "note": ["", ""], "site": ["", '["top"]']}
    assert {name: texts.tolist() for name, texts in data.info.items()} == info
    stored = read(CLEAN, path=tmp_path / "new/store")
    assert_same(stored.graph, data.graph)
    assert gp.Dataset.open(tmp_path / "new/store").info["id"][1] == "café 1"
    narrow = read(CLEAN, dtype=np.float32).graph
    assert (narrow.globals["mu"].dtype, narrow.nodes["forces"].dtype) == (np.float32,) * 2


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "a.xyz"),
        ("\n" + CLEAN.replace("6\n1\n", "6\n\n \n1\n") + "\n\n", "a.xyz"),
        (CLEAN.rstrip().replace("H 0 0", "  H\t0\t0"), "a.xyz"),
        (gzip.compress(CLEAN.encode(), mtime=0), "a.xyz.gz"),
    ],
    ids=["windows", "blank lines", "tabs", "gzip"],
)
def test_a_file_as_people_save_it(read, text, name):
    assert_same(read(text, name).graph, read(CLEAN).graph)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "C 0 0 0.5 top\n",
            "",
            r"frame 1 \(line 5\) should have 1 atoms, and the file ends after 0",
        ),
        ("0.5 top", "0.5", r"frame 1 \(line 5\): line 7 has 4 columns, and an atom needs 5"),
        ("4 5 6", "4 5 6 7", r"frame 0 \(line 1\): line 4 has 8 columns"),
        ("4 5 6", "4 5,5 6", r"frame 0 \(line 1\): could not convert .*5,5"),
        ("O 1", "Qq 1", r"frame 0 \(line 1\): 'Qq' is no chemical symbol"),
        ("2\nL", "1\nL", r"frame 1 \(line 4\) must start with its number.*more than its 1"),
        ("2\nL", "3\nL", r"frame 0 \(line 1\): line 5 has 1 columns"),
        ('0 0 3"', '0 3"', r"frame 0 \(line 1\): .*Lattice"),
        ("site:S:1 ", "site:Q:1 ", r"frame 1 \(line 5\): Unknown property type"),
        (":pos:R:3:site", ":xyz:R:3:site", r"frame 1 \(line 5\): Properties has no pos:R:3"),
        ("step=1", f"big={2**60 + 1}", 'frame 0: "big" would be rounded as float64'),
    ],
)
def test_a_broken_frame_is_named(read, tmp_path, old, new, message):
    read(CLEAN, path=tmp_path / "store")
    with pytest.raises(ValueError, match=f"a.xyz, {message}"):
        read(CLEAN.replace(old, new), path=tmp_path / "store")
    assert len(gp.Dataset.open(tmp_path / "store")) == 2


def test_files_that_cannot_be_read(read):
    with pytest.raises(ValueError, match="a.xyz is not UTF-8"):
        read(CLEAN.encode("utf-16"))
    with pytest.raises(ValueError, match="a.xyz holds no frames"):
        read("\n")
    with pytest.raises(ValueError, match="a.xyz.gz, frame . cannot be read"):
        read(gzip.compress(CLEAN.encode())[:-20], "a.xyz.gz")
    with pytest.raises(FileNotFoundError):
        gp.io.read_xyz("no such file.xyz")


def test_plain_files(read):
    comments = ["Bob's stress test", "", "i = 1, E = -3.5", "=== 2 ==="]
    data = read("".join(f"1\n{comment}\n8 0 0 1\n" for comment in comments))
    assert data.info["comment"].tolist() == [comments[0], "", "", comments[3]]
    assert sorted(data.graph.globals) == ["E", "cell", "i", "pbc"]
    assert data.graph.nodes["numbers"].tolist() == [8] * 4
    assert not data.graph.globals["pbc"].any()
    wire = read("1\nwire\nC 0 0 0\nVEC1 2 0 0\n0\nnothing\n")
    assert wire.graph.globals["pbc"].tolist() == [[True, False, False], [False] * 3]


def test_surplus_columns_are_kept(read):
    assert read("1\n\nC 0 0 0 -0.3 2\n" * 2).graph.nodes["extra"].tolist() == [[-0.3, 2]] * 2
    assert read("2\n\nC 0 0 0 top\nH 0 0 1 side\n").info["extra"][0] == '["top", "side"]'
    with pytest.raises(ValueError, match="line 4 has 5 columns, and an atom needs 4"):
        read("2\n\nC 0 0 0\nH 0 0 1 0.5\n")


def test_a_number_among_words_is_kept_as_text_only_on_request(read):
    for text, fault in (
        ("gap=failed", "is no number here"),
        ('gap="_JSON [[1, 2]]"', "has the shapes"),
    ):
        frames = f"1\ngap=1.50\nH 0 0 0\n1\n{text}\nH 0 0 0\n"
        with pytest.raises(ValueError, match=rf'frame 1: "gap" {fault}.*info=\["gap"\]'):
            read(frames)
        assert read(frames, info=["gap"]).info["gap"][0] == "1.50"
    with pytest.raises(ValueError, match=r"info names \['gpa'\]"):
        read(frames, info="gpa")


def test_other_spellings_of_numbers_and_species(read):
    data = read("3\nE=-1.5D+02 id=1D2\nO1 1.0D+00 2.5*^-6 0\nH12 0 0 1d-1\nCl_2 0 0 0\n")
    assert data.graph.nodes["positions"].tolist() == [[1, 2.5e-6, 0], [0, 0, 0.1], [0, 0, 0]]
    assert (data.graph.nodes["numbers"].tolist(), data.graph.globals["E"][0]) == ([8, 1, 17], -150)
    assert (data.info["labels"][0], data.info["id"][0]) == ('["O1", "H12", "Cl_2"]', "1D2")
    kept = read('1\nStep a = 1.0D+00 name="run 1.0D+00"\nH 0 0 0\n').info
    assert (kept["comment"][0][:16], kept["name"][0]) == ("Step a = 1.0D+00", "run 1.0D+00")
    with pytest.raises(ValueError, match="no chemical symbol"):  # It is a carbon, or calcium.
        read("1\n\nCA1 0 0 0\n")


def test_values_that_ase_alone_would_change(read):
    frame = (
        '2\nProperties=species:S:1:pos:R:3:f:L:1 a=C[C@H](N)O b="F/C=C\\F \\"x\\""\nH 0 0 0 true\n'
    )
    data = read(frame + "H 0 0 1 0\n")
    assert (data.info["a"][0], data.info["b"][0]) == ("C[C@H](N)O", 'F/C=C\\F "x"')
    assert data.graph.nodes["f"].tolist() == [True, False]
    with pytest.raises(ValueError, match="frame 0 .*'yes' is neither T nor F"):
        read(frame + "H 0 0 1 yes\n")
    with pytest.raises(ValueError, match="LAMMPS has written the atoms' types"):
        read("1\nAtoms. Timestep: 0\n1 0 0 0\n")


def test_the_layout_of_qm9(read):
    """The values are synthetic."""
    frame = "2\ngdb {}\t" + "\t".join(f"{k}.5" for k in range(15)) + "\t\n"
    frame += "C\t0.0\t 2.5*^-6\t0.0\t-0.25\nO\t0.0\t0.0\t1.1\t 1.*^-6\n"
    frame += "{}\n[C-]#[O+]\tC#O\t\nInChI=1S/CO/c1-2\tInChI=1S/CO/c1-2\n"
    data = read(frame.format(7, "2143.1") + frame.format(8, "1.5\t2.5"))
    nodes, values = data.graph.nodes, data.graph.globals
    assert (nodes["positions"][0, 1], nodes["charges"].tolist()) == (2.5e-6, [-0.25, 1e-6] * 2)
    assert [values[key][0] for key in ("index", "A", "gap", "U0", "Cv")] == [
        7,
        0.5,
        7.5,
        10.5,
        14.5,
    ]
    assert values["frequencies"].to_list() == [[2143.1], [1.5, 2.5]]
    assert (data.info["smiles"][1], data.info["smiles_relaxed"][1]) == ("[C-]#[O+]", "C#O")
    with pytest.raises(ValueError, match="frame 0 .*two SMILES and two InChIs"):
        read(frame.format(7, "2143.1")[:-20])


def test_a_header_array_of_any_length_is_ragged(read):
    data = read('1\nq="1 2 3"\nH 0 0 0\n1\n\nH 0 0 0\n1\nq=0.5\nH 0 0 0\n')
    assert data.graph.globals["q"].to_list() == [[1, 2, 3], [], [0.5]]
    assert [len(atoms.info.get("q", ())) for atoms in gp.interop.to_ase(data)] == [3, 0, 1]


@pytest.mark.parametrize("kind", ["FixedPlane", "FixedLine", "FixBondLength", "FixCom"])
def test_a_constraint_that_a_graph_cannot_hold_is_refused(kind):
    from ase import constraints
    from ase.build import molecule

    arguments = {"FixBondLength": (0, 1), "FixCom": ()}.get(kind, (0, [1, 1, 0]))
    water = molecule("H2O")
    water.set_constraint([constraints.FixAtoms([2]), getattr(constraints, kind)(*arguments)])
    with pytest.raises(ValueError, match=f"frame 1 has a {kind}.*atoms.constraints"):
        gp.interop.from_ase([molecule("H2"), water])


def test_stored_labels_are_not_lost_when_the_atoms_move():
    from ase.build import molecule
    from ase.calculators.singlepoint import SinglePointCalculator

    atoms = molecule("H2")
    atoms.calc = SinglePointCalculator(atoms, energy=-1.5)
    atoms.translate([1, 0, 0])
    with pytest.raises(ValueError, match="stored results are for other positions"):
        gp.interop.from_ase(atoms)
    atoms.calc = SinglePointCalculator(atoms, **atoms.calc.results)
    assert gp.interop.from_ase(atoms).globals["energy"].tolist() == [-1.5]


def test_atoms_there_and_back():
    from ase.build import bulk
    from ase.calculators.emt import EMT
    from ase.constraints import FixAtoms, FixCartesian

    first, second = bulk("Cu", cubic=True), bulk("Al")
    first.rattle(0.1)
    first.info, first.calc = {"name": "cube", "T": 300}, EMT()
    first.set_tags([1, 2, 3, 4])
    first.get_stress()
    first.set_constraint([FixAtoms([1]), FixCartesian(2, [False, False, True])])
    data = gp.interop.from_ase(iter([first, second]))
    assert data.graph.nodes["move_mask"].sum(axis=1).tolist() == [3, 0, 2, 3, 3]
    back = gp.interop.to_ase(data)
    assert back == [first, second]
    assert (back[0].info, back[1].info, back[1].calc) == (first.info, {}, None)
    assert back[0].get_tags().tolist() == [1, 2, 3, 4]
    assert_same(back[0].get_forces(), first.get_forces())
    assert_same(back[0].get_stress(), first.get_stress())
    one = gp.interop.from_ase(first)
    assert gp.interop.to_ase(gp.radius_graph(one, 3.0, gp.Budget(2, nodes=9, edges=99))) == first

    first.positions += 0.1
    assert_same(one.nodes["positions"], back[0].positions)
    with pytest.raises(ValueError, match=r"results are for other positions.*atoms.copy\(\)"):
        gp.interop.from_ase([first])
    assert "energy" not in gp.interop.from_ase(first).globals
    second.info["cell"] = 3
    with pytest.raises(ValueError, match='frame 0 has two different values called "cell"'):
        gp.interop.from_ase([second])
    with pytest.raises(ValueError, match="convert each of gp.unbatch"):
        gp.interop.to_ase(data.graph)
    with pytest.raises(TypeError, match="item 0 is 'a'"):
        gp.interop.from_ase(["a"])
    with pytest.raises(TypeError, match="use gp.io.read_xyz"):
        gp.interop.from_ase("a.xyz")


def test_the_command(read, tmp_path, capsys):
    expected = gp.radius_graph(read(CLEAN, "a.extxyz"), 2.5)
    source, atoms, store = (str(tmp_path / name) for name in ("a.extxyz", "atoms", "store"))
    assert main(["inspect", source, "--cutoff", "2.5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sizes"]["edges"]["total"] == 4
    assert main(["inspect", source]) == main(["convert", source, atoms]) == 0
    for origin in (source, atoms):
        assert main(["convert", origin, store, "--cutoff", "2.5"]) == 0
        assert_same(gp.Dataset.open(store).graph, expected.graph)
        assert capsys.readouterr().out.endswith(", with 1.3 edges a node\n")
    assert main(["convert", source, store, "--cutoff", "2.5", "--no-store-edges"]) == 0
    assert capsys.readouterr().out.endswith(", with 1.3 edges a node\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.extxyz", "atoms", "store"]
    assert main(["inspect", source, "--cutoff", "-1"]) == 1
    assert "--cutoff must be finite" in capsys.readouterr().err


def test_keys_in_another_letter_case(read):
    lower = CLEAN.replace("Lattice", "lattice").replace("Properties", "properties")
    assert_same(read(lower.replace("pbc", "PBC")).graph, read(CLEAN).graph)
    assert read("1\nlattice=fcc\nH 0 0 0\n").info["lattice"][0] == "fcc"


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_file_that_ends_within_a_number(read, count):
    text = f"{count}\n\n" + "H 0.000 0.000 11.125\n" * count
    assert read(text[:-1]).graph.nodes["positions"][-1, -1] == 11.125
    for end in range(2, 7):
        with pytest.raises(ValueError, match="its last value may be cut off.*add a line break"):
            read(text[:-end])


def in_order(rows):
    return rows[np.lexsort(rows.T)].astype(np.int64)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_public_files_give_the_values_and_the_pairs_of_ase(data_dir, name):
    from ase.neighborlist import neighbor_list

    cutoff = 2.5 if name.startswith("lj") else 5.0
    data, images = (
        gp.io.read_xyz(data_dir / "xyz" / name),
        ase_io.read(data_dir / "xyz" / name, ":"),
    )
    expected, first = [], 0
    for atoms, ours in zip(images, gp.interop.to_ase(data), strict=True):
        assert ours == atoms
        theirs = {**atoms.info, **getattr(atoms.calc, "results", {})}
        mine = {**ours.info, **getattr(ours.calc, "results", {})}
        assert mine.keys() == theirs.keys()
        for key, value in theirs.items():
            is_json = isinstance(mine[key], str) and not isinstance(value, str)
            assert np.array_equal(json.loads(mine[key]) if is_json else mine[key], value), key
        i, j, shift = neighbor_list("ijS", atoms, cutoff)
        expected.append(np.column_stack([i + first, j + first, shift]))
        first += len(atoms)
    expected = in_order(np.concatenate(expected))
    assert_same(in_order(edge_rows(gp.radius_graph(data, cutoff).graph)), expected)

    whole = data.graph
    nodes = {"positions": whole.nodes["positions"]}
    whole = whole.replace(nodes=nodes, globals={key: whole.globals[key] for key in ("cell", "pbc")})
    atoms_only = gp.Budget(1001, nodes=12_000)
    with jax.enable_x64():
        found = compiled_radius(
            gp.pad(whole, atoms_only), cutoff, atoms_only.replace(edges=500_000)
        )
    assert_same(in_order(edge_rows(found)), expected)


def test_several_files_are_read_as_one(read, tmp_path):
    files = [tmp_path / "first.xyz", tmp_path / "second.xyz"]
    first, second = TWO_FRAMES.replace(" step=2", "").split("1\nProp")
    files[0].write_text(first)
    files[1].write_text(f"1\nProp{second}", encoding="utf-8")
    data, joined = gp.io.read_xyz(iter(files)), read(TWO_FRAMES.replace(" step=2", ""))
    assert_same(data.graph, joined.graph)
    np.testing.assert_array_equal(data.graph.globals["step"], [1, np.nan])
    files[1].write_text("1\nenergy=low\nH 0 0 0\n")
    with pytest.raises(ValueError, match='second.xyz, frame 0: "energy" is no number'):
        gp.io.read_xyz(files)
    with pytest.raises(ValueError, match="at least one file"):
        gp.io.read_xyz([])


def test_databases_and_trajectories(read, tmp_path, capsys):
    frames = gp.interop.to_ase(read(TWO_FRAMES))
    with pytest.importorskip("ase.db").connect(tmp_path / "rows.db") as database:
        database.write(frames[0], phase="ice", gap=1.5, data={"gap": 2, "dos": [1.0, 2.0]})
        database.write(frames[1], gap=0)
        data = gp.interop.from_ase(database.select())
        assert_same(gp.interop.from_ase(database).graph, data.graph)
        assert gp.interop.from_ase(database.get(2)).globals["gap"] == 0
    expected = {"id": [1, 2], "gap": [1.5, 0], "data.gap": [2, np.nan], "energy": [-1.5, np.nan]}
    for name, values in expected.items():
        np.testing.assert_array_equal(data.graph.globals[name], values)
    assert (data.info["phase"].tolist(), data[0].globals["dos"].tolist()) == (["ice", ""], [[1, 2]])

    ase_io.write(tmp_path / "run.traj", frames)
    for name, source in (("rows.db", data), ("run.traj", read(TWO_FRAMES))):
        flags = ["--cutoff", "1.5", "--no-store-edges"]
        assert main(["convert", str(tmp_path / name), str(tmp_path / "store"), *flags]) == 0
        stored = gp.Dataset.open(tmp_path / "store")
        assert "searched for" in repr(stored)
        assert_same(stored.graph, gp.radius_graph(source.graph, 1.5))

    for name in ("empty.db", "empty.traj"):
        (tmp_path / name).touch()
        assert main(["inspect", str(tmp_path / name)]) == 1
        assert name in capsys.readouterr().err
        assert not (tmp_path / name).read_bytes()


def test_values_that_are_kept_as_text(read):
    atoms = gp.interop.to_ase(read("1\n\nH 0 0 0\n"))[0]
    atoms.info = {"rings": [[1, 2], [3]], "counts": np.array([4, 5])}
    info = gp.interop.from_ase([atoms], info="counts").info
    assert (info["rings"][0], info["counts"][0]) == ("[[1, 2], [3]]", "[4, 5]")
