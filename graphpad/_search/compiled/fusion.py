"""Keeping XLA from computing a value again inside each of its uses."""

import jax
import jax.numpy as jnp

from ..._core.arrays import Array, PyTree


def kept(values: PyTree, is_true: Array) -> PyTree:
    """The same arrays, each computed once. `is_true` must be so, but not be known to the compiler.

    A CPU's loop that gathers takes one number at a time, and so does all the arithmetic that is
    fused into it. In JAX 0.10 a barrier does not stop that fusion, and a branch does.
    """
    if jax.default_backend() != "cpu":
        return jax.lax.optimization_barrier(values)
    return jax.lax.cond(is_true, lambda x: x, lambda x: jax.tree.map(jnp.zeros_like, x), values)
