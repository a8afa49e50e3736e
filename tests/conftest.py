"""Settings for the tests."""

import os
from pathlib import Path

import hypothesis
import jax
import pytest

# On a GPU, each worker and each subprocess would otherwise take three quarters of its memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

jax.config.update("jax_default_matmul_precision", "highest")  # A GPU's default keeps 10 bits.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("GRAPHPAD_DATA"):
        pytest.skip("GRAPHPAD_DATA is not set; docs/development.md says what it holds")
    return Path(os.environ["GRAPHPAD_DATA"])


@pytest.fixture
def lenient():
    """JAX's default promotion rules, for other libraries' code."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield
