"""One pass of a function over everything that a loader holds."""

import contextlib
from collections.abc import Callable
from typing import Any

from .._core.arrays import PyTree
from .._core.graphs.graph import Graph
from .._data.dataset import Dataset
from .._planning.options import PlanOptions
from .._sampling.samplers import Sampler
from .collect import collect
from .delivery.delivery import Delivery
from .sources.sampler import SamplerSource


def predict(
    fn: Callable[[Graph], PyTree],
    data: Dataset | Sampler,
    delivery: Delivery,
    options: PlanOptions,
    names: PyTree,
    missing: Any,
) -> PyTree:
    """The outputs of `fn` for all of `data`, in its order. `Loader.predict` has the details."""
    source, options = delivery.source, options.for_one_pass()
    if isinstance(source, SamplerSource):
        plan = source.plan_one_pass(options)
    else:
        plan = source.plan(0, options)
    if not len(plan):
        raise ValueError(f"there is no graph to predict for: {plan}")
    with contextlib.closing(delivery.batches(plan)) as batches:
        return collect((fn(batch) for batch in batches), plan, data, names, missing=missing)
