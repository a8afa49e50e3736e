"""Everything that opens the pickles of earlier releases. No other module knows of them.

Such a pickle may name a private module that is gone, or hold a state that lacks newer entries.
"""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.checks.overflow import is_readable
from .._core.checks.spec import Spec
from .._core.graphs.graph import Graph, nan_if_overflowed
from .._core.graphs.schema import Schema, schema_of_skeleton
from .._data.contents import DatasetContents
from .._data.dataset import Dataset, dataset_of
from .._data.pytree import unflatten_contents
from .._data.store.manifest import FileEntry
from .._data.store.npy import Origin
from .._data.store.reader import map_again
from .._loading.epoch import Epoch
from .._loading.loader import Loader
from .._ops.dense import DenseView, to_dense
from .._planning.plan import Plan
from .._sampling.inputs.one_graph import table_of
from .._sampling.inputs.request import Request
from .._sampling.links.mirrors import sets_to_hide_in
from .._sampling.samplers import LinkSampler
from ..io._records.columns import DeclaredFeature

State = Mapping[str, Any]

# The private modules that pickles of the first release name, by folder.
_OLD_MODULES = {
    "_structures": "coo form graph index ragged ragged_coo report sets spec validate",
    "_shaping": "batching blank branches buckets budget conditions dense masks segments select "
    "stacking",
    "_loading": "augment collect dataset find_budget loader plan scan store stream take",
    "interop": "_jraph _networkx _pyg _scipy",
    "io": "_ogb _record_columns _record_files _records _tables _tu _writer",
}


def open_old_pickles(package: ModuleType, *subpackages: ModuleType) -> None:
    """From now on, `pickle` finds the old names and upgrades the old states."""
    names: dict[str, object] = {
        "_form_of_tree": schema_of_skeleton,
        "_unflatten": _unflatten_dataset,
        "_Entry": _StoreEntry,
        "Feature": DeclaredFeature,
    }
    for module in (package, *subpackages):
        names |= {name: getattr(module, name) for name in module.__all__}
    for folder, files in _OLD_MODULES.items():
        _module_or_stand_in(f"{package.__name__}.{folder}")
        for file in files.split():
            _fall_back_on(names, _module_or_stand_in(f"{package.__name__}.{folder}.{file}"))
    vars(to_dense)["DenseView"] = DenseView  # The second release named it through this function.

    _upgrade(Graph, _state_with_skeleton)
    Graph.__setstate__ = _nan_after_overflow(Graph.__setstate__)  # type: ignore[method-assign, assignment]
    _upgrade(Spec, _state_with_skeleton)
    _upgrade(Dataset, _dataset_state)
    _upgrade(Loader, _loader_state)
    _upgrade(LinkSampler, _link_sampler_state)
    _upgrade(Plan, lambda state: vars(Plan(**state)) if "bucket" not in state else state)
    _upgrade(Epoch, lambda state: vars(state["_loader"].epoch(state["_epoch"], state["_start"])))


def _module_or_stand_in(name: str) -> ModuleType:
    """A real module of this name always wins, so the old names are free to be used again."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return sys.modules.setdefault(name, ModuleType(name))


def _fall_back_on(names: Mapping[str, object], module: ModuleType) -> None:
    def find(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return names[name]

    vars(module)["__getattr__"] = find


def _unflatten_dataset(schema: Schema, children: Iterable[Any]) -> Dataset:
    """A dataset was pickled as its pytree."""
    contents = unflatten_contents(schema, children)
    original = contents.metadata._replace(source_ids=None)
    return dataset_of(DatasetContents(contents.columns, original), Dataset)


class _StoreEntry(FileEntry):
    """A column of an opened store was pickled as a call of this method."""

    def map(self, folder: Path) -> Array:
        return map_again([Origin(folder, self)])[0]


def _upgrade(cls: Any, upgraded: Callable[[State], State]) -> None:
    """Have each pickled state of `cls` pass through `upgraded`, which leaves a new one as it is."""
    restore = getattr(cls, "__setstate__", lambda value, state: value.__dict__.update(state))

    def __setstate__(value: Any, state: State) -> None:
        restore(value, upgraded(state))

    cls.__setstate__ = __setstate__


def _state_with_skeleton(state: State) -> State:
    """The schema was pickled as a `_form`."""
    fields = dict(state)
    if "_form" in fields:
        fields["skeleton"] = fields.pop("_form").skeleton
    return fields


def _nan_after_overflow(restore: Callable[[Graph, State], None]) -> Callable[[Graph, State], None]:
    """A graph that had overflowed held zeros, where it must hold NaN."""

    def __setstate__(graph: Graph, state: State) -> None:
        restore(graph, state)
        if is_readable(graph.overflow) and np.any(graph.overflow):
            restore(graph, nan_if_overflowed(graph).__getstate__())

    return __setstate__


def _dataset_state(state: State) -> State:
    """A dataset stored all its edges, and the files of a store had no `verify`."""

    def verified(arrays: Iterable[Any]) -> list[Any]:
        return [{"verify": True, **x} if isinstance(x, dict) else x for x in arrays]

    info = {name: verified(arrays) for name, arrays in state["info"].items()}
    return {"search": None, **state, "columns": verified(state["columns"]), "info": info}


def _loader_state(state: State) -> State:
    """A loader did not check its 64-bit features, and must go on as it was."""
    return {"_numpy_only": True, "_is_resuming": state["_next"][1] > 0, **state}


def _link_sampler_state(state: State) -> State:
    """Links were hidden only in the edge sets that the user had named."""
    if "hidden_in" in state["request"]:
        return state
    table, request = table_of(state["data"]), Request(**state["request"])
    found = sets_to_hide_in(table, request, needs_reverse=False, needs_hide=False)
    return {**state, "request": {**state["request"], "hidden_in": found}}
