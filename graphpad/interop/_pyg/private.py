"""Every private attribute of PyG that graphpad reads.

PyG may rename these in any release, so `pyproject.toml` bounds its version. To raise the bound, run
`make test-pyg` with the new release. Each function gives a default for an object that lacks the
attribute, so one test there checks that all are still found.
"""

from collections.abc import Mapping
from typing import Any


def collated_graphs(data: Any) -> int | None:
    """How many graphs a `Batch` was made of."""
    return getattr(data, "_num_graphs", None)


def collated_slices(data: Any) -> Mapping[Any, Any] | None:
    """For each attribute of a `Batch`, where each graph's rows lay."""
    return getattr(data, "_slice_dict", None)


def collated_increments(data: Any) -> Mapping[Any, Any] | None:
    """For each attribute of a `Batch`, what was added to each graph's values."""
    return getattr(data, "_inc_dict", None)


def collated_node_counts(store: Any) -> list[int | None] | None:
    """Each graph's `num_nodes` in a collated store, if the graphs had that attribute."""
    return getattr(store, "_num_nodes", None)


def dataset_storage(dataset: Any) -> Any:
    """All graphs of an `InMemoryDataset` as one object. The public `data` warns, and names this."""
    return getattr(dataset, "_data", None)


def type_of_store(store: Any) -> str | tuple[str, str, str] | None:
    """The node type or the edge type of a store of a `HeteroData`."""
    return getattr(store, "_key", None)
