"""The features that `time=` and `weight=` name."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..._core.arrays import check_unmasked, describe, in_native_order
from ..._core.features.trees import label_of
from ..._core.graphs.schema import Field, Schema
from ..._core.tables.table import Table
from ..._data.store.checks import check_files

FeatureNames: TypeAlias = str | Mapping[str, str | None] | None


def field_named(schema: Schema, name: str, key: str) -> Field | None:
    """The dense feature `key` of a set."""
    own = (f for f in schema.fields if (f.owner, f.path, f.kind) == (name, (key,), "dense"))
    return next(own, None)


def label_for(name: str, key: str) -> str:
    return f'"{label_of(name, (key,))}"'


def column_named(table: Table, name: str, key: str) -> np.ndarray:
    field = field_named(table.schema, name, key)
    assert field is not None
    return as_vector(table.columns[field.columns[0]], label_for(name, key))


def checked_names(
    schema: Schema, names: FeatureNames, sets: Sequence[str], option: str
) -> dict[str, str]:
    """For each of some `sets` that has one, the name of the feature that an option means."""
    if names is None:
        return {}
    if not isinstance(names, (str, Mapping)):
        raise TypeError(
            f"{option} takes the name of a feature, or a dict with a name for each set, and got "
            f"{describe(names)}; give the graph that feature with add_features"
        )
    if isinstance(names, str):
        found = {name: names for name in sets if field_named(schema, name, names)}
    else:
        found = {name: key for name, key in sorted(names.items()) if key is not None}
    absent = {
        x: key for x, key in found.items() if x not in sets or not field_named(schema, x, key)
    }
    if absent or not found:
        known = [f.label for f in schema.fields if f.owner in sets and f.kind == "dense" and f.path]
        raise ValueError(
            f"{option}={absent or names!r} names no feature of the sets {list(sets)}; those that "
            f"have a name are {known}"
        )
    return found


def as_vector(values: Any, label: str) -> np.ndarray:
    """One value for each row. They may stand in a column, as OGB's do."""
    check_unmasked(values, label)
    array = np.asarray(values)
    check_files([array])
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{label} must have one value for each row, and is {describe(array)}")
    return in_native_order(array if array.ndim == 1 else array[:, 0])
