"""Choosing among a few budgets."""

from collections.abc import Sequence

from .._core.graph import Graph
from .budget import Budget
from .conditions import BudgetError, assert_fits, fits


def smallest_bucket(graph: Graph, buckets: Sequence[Budget]) -> Budget:
    """The bucket with the fewest rows that `graph` fits. Under `jit`, see `run_in_bucket`.

    >>> buckets = gp.Budget(2, nodes=64, edges=0).ladder(3)
    >>> gp.smallest_bucket(gp.Graph.from_edges([], [], 20), buckets)
    Budget(graphs=2, nodes=32, edges=0)
    """
    ladder = by_size(buckets)
    for bucket in ladder:
        verdict = fits(graph, bucket)
        if not isinstance(verdict, bool):
            raise TypeError("the choice depends on traced data; use gp.run_in_bucket")
        if verdict:
            return bucket
    try:
        assert_fits(graph, ladder[-1])
    except BudgetError as error:
        raise BudgetError(
            f"none of the {len(ladder)} buckets fits. For the largest, {error}"
        ) from None
    raise AssertionError("fits and assert_fits share their conditions")


def by_size(buckets: Sequence[Budget]) -> list[Budget]:
    if (
        isinstance(buckets, Budget)
        or not buckets
        or not all(isinstance(b, Budget) for b in buckets)
    ):
        raise ValueError(f"buckets must be a sequence of one or more budgets, got {buckets!r}")
    return sorted(buckets, key=lambda bucket: (sum(bucket.sets.values()), bucket.graphs))
