"""Refusing a plan that has lost all its graphs, or that does not suit a dataset."""

import numpy as np

from .._core.tables.columns import GraphColumns, check_batch_ids
from .._padding.conditions import enforce, holds
from .._padding.counts import count_chosen_graphs
from .._padding.limits import limits_of
from .plan import Plan


def check_not_emptied(plan: Plan) -> None:
    """Raise if the plan's options have left out everything that there was."""
    if not len(plan) and len(plan.dropped):
        raise ValueError(
            f"this epoch has no step, because its {len(plan.dropped)} graphs or seeds fill fewer "
            f"than {plan.shards} shards, and drop_remainder drops them; pass drop_remainder=False"
        )
    if not len(plan) and len(plan.skipped):
        raise ValueError(
            f"this epoch has no step, because none of its {len(plan.skipped)} graphs fits "
            f"{plan.budget}, and skip_oversize skips them; use a larger budget"
        )


def check_no_bucket_dropped(plan: Plan, whole: Plan) -> None:
    """Raise if `plan` lacks a budget that `whole`, the same plan with no dropping, has steps of."""
    lost = np.setdiff1d(whole.bucket, plan.bucket)
    if lost.size:
        graphs = np.count_nonzero(whole.ids[whole.bucket == lost[0]] >= 0)
        raise ValueError(
            f"the {graphs} graphs of {plan.budgets[lost[0]]} fill fewer than {plan.shards} shards, "
            "so drop_remainder drops them all, and no graph of that size would be seen; pass "
            "drop_remainder=False, or use fewer buckets"
        )


def check_plan(plan: Plan, columns: GraphColumns) -> None:
    """Raise unless every step of `plan` takes graphs of `columns` that fit."""
    buckets = [limits_of(columns.table.schema, budget) for budget in plan.budgets]
    if plan.ids.ndim not in (2, 3) or plan.ids.shape[-1] != plan.budget.graphs:
        raise ValueError(
            f"plan.ids has shape {plan.ids.shape}, and needs [steps, {plan.budget.graphs}] "
            f"or [steps, shards, {plan.budget.graphs}]"
        )
    check_batch_ids(plan.ids, len(columns))
    sizes, shards = columns.host_sizes(), plan.shards or 1
    for bucket, limits in enumerate(buckets):
        steps = np.flatnonzero(plan.bucket == bucket)
        batches = plan.ids[steps].reshape(len(steps) * shards, plan.ids.shape[-1])
        ok = holds(count_chosen_graphs(sizes, batches, limits), limits)
        bad = np.flatnonzero(~np.broadcast_to(ok, len(batches)))
        if bad.size:
            subject = f"step {steps[bad[0] // shards]} of the plan does not fit this dataset: "
            enforce(count_chosen_graphs(sizes, batches[bad[0]], limits), limits, subject)
