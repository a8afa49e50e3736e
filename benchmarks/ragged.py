"""`ragged_to_coo` beside TensorFlow's `RaggedTensorToSparse`, on synthetic rows."""

import os
from collections.abc import Callable, Iterator

import jax
import numpy as np

import graphpad as gp

from .peers import installed
from .timing import Record, fastest, figure, race, ratios, record


def contenders(count: int) -> dict[str, Callable[[int], object]]:
    rng = np.random.default_rng(0)
    splits = np.concatenate([[0], np.sort(rng.integers(count, size=count // 10 - 1)), [count]])
    ragged = gp.Ragged(rng.random(count, np.float32), [splits])
    placed, compiled, expected = (
        jax.device_put(ragged),
        jax.jit(gp.ragged_to_coo),
        gp.ragged_to_coo(ragged),
    )
    np.testing.assert_array_equal(compiled(placed).indices, expected.indices)
    found = {
        "host": lambda _: gp.ragged_to_coo(ragged),
        "compiled": lambda _: jax.block_until_ready(compiled(placed)),
    }
    if installed("tensorflow"):
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        import tensorflow as tf

        inputs = {
            "rt_nested_splits": [tf.constant(ragged.splits[0])],
            "rt_dense_values": tf.constant(ragged.values),
        }
        found["TensorFlow"] = lambda _: tf.raw_ops.RaggedTensorToSparse(**inputs)
        np.testing.assert_array_equal(found["TensorFlow"](0).sparse_indices, expected.indices)
    return found


def run(rounds: int) -> Iterator[Record]:
    sizes = {"1M": contenders(10**6), "10M": contenders(10**7)}
    times = race(
        {f"{n} {size}": c for size, found in sizes.items() for n, c in found.items()}, 3 * rounds
    )
    figures = [
        figure(f"{form} growth", ratios(times, f"{form} 10M", f"{form} 1M"), most=12)
        for form in ("host", "compiled")
    ]
    if "TensorFlow 10M" in times:
        speed = ratios(times, "TensorFlow 10M", fastest(times, ("host 10M", "compiled 10M")))
        figures += [figure("TensorFlow's growth", ratios(times, "TensorFlow 10M", "TensorFlow 1M"))]
        figures += [figure("faster form, times TensorFlow", speed, least=1)]
    yield record("1 and 10 million values, 10 a row", times, *figures)
