import re

import pytest

from helpers import ROOT, run_python


def example(name, *arguments):
    return run_python(ROOT / "examples" / name, *arguments).stdout


def scores(output):
    assert "compilations of the training step: 1\n" in output
    return map(float, re.search(r"held-out \w+: ([\d.]+) \(.*: ([\d.]+)\)", output).groups())


paths = pytest.mark.parametrize("flags", [[], ["--scan"]], ids=["host", "scan"])


@paths
def test_training_on_synthetic_data(flags):
    accuracy, guess = scores(example("train.py", "--epochs", 8, *flags))
    assert accuracy > guess + 0.15


@pytest.mark.slow
@paths
def test_training_on_nci1(data_dir, flags):
    accuracy, guess = scores(example("train.py", data_dir / "tu/NCI1.zip", "--epochs", 8, *flags))
    assert accuracy > guess + 0.12


@pytest.fixture
def exact_sums(monkeypatch):
    """A GPU adds in another order each time, so two runs of one training drift apart there."""
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


@pytest.mark.slow
def test_both_paths_train_the_same_model(data_dir, exact_sums):
    arguments = "train.py", data_dir / "ogb/ogbg_molbace", "--epochs", 3
    host, scan = (list(scores(example(*arguments, *flags))) for flags in ([], ["--scan"]))
    assert host == pytest.approx(scan, abs=0.02)


@pytest.mark.slow
def test_regression(data_dir):
    error, guess = scores(example("train.py", data_dir / "ogb/ogbg_molesol", "--epochs", 8))
    assert error < 0.8 * guess


@pytest.mark.slow
def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, exact_sums):
    # Flax uses private parts of JAX, so it may not import for a while after a new JAX is out.
    fault = run_python("-c", "from flax import nnx", check=False).stderr
    if re.search(r"ImportError: .* from 'jax\._src", fault):
        pytest.skip(f"this Flax does not work with this JAX: {fault.splitlines()[-1]}")
    whole = example("data_parallel.py", tmp_path / "whole", "--epochs", 3).splitlines()
    example("data_parallel.py", tmp_path / "broken", "--epochs", 3, "--stop-after", 25)
    resumed = example("data_parallel.py", tmp_path / "broken", "--epochs", 3).splitlines()
    assert re.fullmatch(r"resuming at step \d+ of epoch \d", resumed[0])
    assert resumed[-1] == whole[-1]


@pytest.mark.slow
def test_particles_spread_out():
    output = example("particles.py")
    before, after = map(float, re.search(r"energy: (\S+) -> (\S+)", output).groups())
    assert "overflowed" in output
    assert after < before / 4


@pytest.mark.slow
def test_a_potential_beats_its_baselines_and_conserves_energy():
    output = example("potential.py", "--epochs", 8, "--steps", 200)
    errors = re.findall(r"([\d.]+) \(.*: ([\d.]+)\)", output)
    assert [float(error) < float(trivial) / 5 for error, trivial in errors] == [True, True]
    assert float(re.search(r"200 steps .* within (\S+)", output)[1]) < 0.01


@pytest.mark.slow
def test_the_potential_takes_molecules_with_no_cell(tmp_path):
    from ase.build import molecule
    from ase.calculators.emt import EMT

    for seed in range(10):
        atoms = molecule(["H2O", "NH3"][seed % 2])
        atoms.rattle(0.05, seed=seed)
        atoms.calc = EMT()
        atoms.get_forces()
        atoms.write(tmp_path / "molecules.xyz", append=True)
    output = example("potential.py", tmp_path / "molecules.xyz", "--epochs", 2, "--steps", 20)
    assert float(re.search(r"20 steps .* within (\S+)", output)[1]) < 1


@pytest.mark.slow
def test_the_transformer_learns_from_its_edges():
    output = example("transformer.py", "--epochs", 4, "--buckets", 2)
    accuracy, guess = map(float, re.search(r"accuracy: (\S+) \(.*: (\S+)\)", output).groups())
    assert accuracy > guess + 0.25


@pytest.mark.slow
@pytest.mark.parametrize("name", ["recommend.py", "forecast.py"])
def test_models_that_sample_by_time_beat_their_baselines_on_synthetic_data(name):
    ours, baseline = map(float, re.findall(r"\d\.\d+", example(name, "--epochs", 3)))
    assert ours > baseline + 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file", "chance"),
    [("recommend.py", "ml-latest-small.zip", 0.09), ("forecast.py", "f1.zip", 0.5)],
)
def test_models_that_sample_by_time_learn_from_the_real_files(data_dir, name, file, chance):
    output = example(name, data_dir / "tables" / file, "--epochs", 1)
    assert min(map(float, re.findall(r"\d\.\d+", output))) > chance + 0.05


def test_links_of_a_synthetic_graph_are_predicted():
    auc, chance = scores(example("sampling.py", "links", "--epochs", 3, "--scan"))
    assert auc > chance + 0.2


@pytest.mark.slow
def test_sampled_training_comes_within_two_points_of_the_whole_graph(data_dir):
    arguments = "nodes", data_dir / "large/coauthor_cs.npz", "--epochs", 5, "--compare"
    output = example("sampling.py", *arguments)
    (sampled, _), whole = scores(output), float(re.search(r"whole graph: (\S+)", output)[1])
    assert sampled > whole - 0.02 > 0.85


@pytest.mark.slow
def test_a_mesh_network_learns_on_parts_and_agrees_with_the_whole_mesh():
    output = example("mesh.py", "--nodes", 2000, "--steps", 100)
    error, still = map(float, re.search(r"parts: (\S+) \(.*: (\S+)\)", output).groups())
    assert error < still / 3
    assert float(re.search(r"whole mesh: (\S+)", output)[1]) < 1e-4
