"""The feature that `weight=` names."""

import numpy as np

from ..._core.arrays import describe, is_float
from ..._core.tables.table import Table
from ..choosing.by_weight import MOST_EDGES, MOST_SPREAD
from ..inputs.columns import FeatureNames, checked_names, column_named, label_for
from ..inputs.request import Request


def checked_weights(table: Table, weight: FeatureNames) -> dict[str, str]:
    """The name of the weight, for each edge set that has one."""
    names = checked_names(table.schema, weight, table.schema.edge_sets, "weight")
    for name, key in names.items():
        _check_values(table, name, key)
    return names


def weights_of(table: Table, request: Request, name: str) -> np.ndarray | None:
    """Those of an edge set as float64, if it has any."""
    if name not in request.weight:
        return None
    return column_named(table, name, request.weight[name]).astype(np.float64)


def _check_values(table: Table, name: str, key: str) -> None:
    given, label = column_named(table, name, key), label_for(name, key)
    if not (given.dtype.kind in "biu" or is_float(given)) or given.dtype.kind == "c":
        raise TypeError(f"weights must be real numbers, and {label} is {describe(given)}")
    if len(given) > MOST_EDGES:
        raise ValueError(
            f'"{name}" has {len(given)} edges, and at most {MOST_EDGES} can be drawn by weight; '
            "divide them between several edge sets"
        )
    weights = given.astype(np.float64)
    faults = np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))
    if len(faults):
        raise ValueError(
            f"{label} has no usable weight in {len(faults)} of its {len(weights)} rows, first in "
            f"row {faults[0]}, which is {given[faults[0]]}. A weight is finite and not negative; "
            "give 0 to an edge that is never to be drawn."
        )
    least, most = weights.min(where=weights > 0, initial=np.inf), weights.max(initial=0)
    if most and (weights / most).sum() > MOST_SPREAD * (least / most):
        raise ValueError(
            f"{label} is {least} in row {(weights == least).argmax()} and {most} in row "
            f"{weights.argmax()}, and the total may be at most {MOST_SPREAD:g} times the least; "
            "raise the smallest weights with np.maximum, or set them to 0"
        )
