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


@paths
def test_training_on_nci1(data_dir, flags):
    accuracy, guess = scores(example("train.py", data_dir / "tu/NCI1.zip", "--epochs", 8, *flags))
    assert accuracy > guess + 0.12


@pytest.fixture
def exact_sums(monkeypatch):
    """A GPU adds in another order each time, so two runs of one training drift apart there."""
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


def test_both_paths_train_the_same_model(data_dir, exact_sums):
    arguments = "train.py", data_dir / "ogb/ogbg_molbace", "--epochs", 3
    host, scan = (list(scores(example(*arguments, *flags))) for flags in ([], ["--scan"]))
    assert host == pytest.approx(scan, abs=0.02)


def test_regression(data_dir):
    error, guess = scores(example("train.py", data_dir / "ogb/ogbg_molesol", "--epochs", 8))
    assert error < 0.8 * guess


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


def test_particles_spread_out():
    output = example("particles.py")
    before, after = map(float, re.search(r"energy: (\S+) -> (\S+)", output).groups())
    assert "overflowed" in output
    assert after < before / 4


def test_the_transformer_learns_from_its_edges():
    output = example("transformer.py", "--epochs", 4, "--buckets", 2)
    accuracy, guess = map(float, re.search(r"accuracy: (\S+) \(.*: (\S+)\)", output).groups())
    assert accuracy > guess + 0.25
