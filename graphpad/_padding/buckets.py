"""Choosing among a few budgets."""

from collections.abc import Sequence

from .._core.errors import BudgetError
from .._core.graphs.graph import Graph, check_graph
from .budget import Budget
from .conditions import assert_fits, budget_error, fits
from .limits import check_budget
from .no_budget import own_budget


def smallest_bucket(graph: Graph, buckets: Sequence[Budget]) -> Budget:
    """Return the budget with the fewest rows that `graph` fits, out of `buckets`.

    If the choice depends on traced data, use `gp.run_in_bucket`.

    Raises:
        BudgetError: If the graph fits none of the buckets.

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
        message = f"none of the {len(ladder)} buckets fits. For the largest, {error}"
        raise budget_error(message, error.needed) from None
    raise AssertionError("fits and assert_fits share their conditions")


def bucket_of(batch: Graph, buckets: Budget | Sequence[Budget]) -> Budget:
    """Return the budget that `batch` was padded to, out of `buckets`.

    It is found from the shapes of the batch alone, so this works under `jit` too.

    >>> buckets = [gp.Budget(2, nodes=n, edges=0, max_per_graph={"nodes": n}) for n in (4, 8)]
    >>> batch = gp.pad(gp.Graph.from_edges([], [], 3), buckets[1])
    >>> gp.bucket_of(batch, buckets).max_per_graph["nodes"]
    8
    """
    check_graph(batch, "bucket_of", stacked=True)
    shape, budgets = own_budget(batch), as_budgets(buckets)
    found = [b for b in dict.fromkeys(budgets) if (b.graphs, b.sets) == (shape.graphs, shape.sets)]
    if not found:
        raise ValueError(
            f"this batch has the shapes of {shape}, which is none of {list(budgets)}; "
            "pass the buckets that it was made with"
        )
    if len(found) > 1:
        raise ValueError(
            f"{found[0]} and {found[1]} have the same shapes, so a batch does not show which "
            "is its own; give one of them another row"
        )
    return found[0]


def as_budgets(budgets: Budget | Sequence[Budget]) -> tuple[Budget, ...]:
    """One budget or several, as a tuple."""
    if not isinstance(budgets, (list, tuple)):
        budgets = [budgets]  # type: ignore[list-item]
    if not budgets:
        raise ValueError("expected a gp.Budget or several, got none")
    for budget in budgets:
        check_budget(budget)
    return tuple(budgets)


def by_size(buckets: Sequence[Budget]) -> list[Budget]:
    if (
        isinstance(buckets, Budget)
        or not buckets
        or not all(isinstance(b, Budget) for b in buckets)
    ):
        raise ValueError(f"buckets must be a sequence of one or more budgets, got {buckets!r}")
    return sorted(buckets, key=lambda bucket: (sum(bucket.sets.values()), bucket.graphs))
