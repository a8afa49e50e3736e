"""From PyG's objects to a graph or a dataset."""

from collections.abc import Mapping
from typing import Any

from ..._data.dataset import dataset_of_graph
from .datasets import is_graph_object, read_graph_object, read_many
from .placing import Placer


def from_pyg(data: Any, *, owners: Mapping[str, str | None] | None = None) -> Any:
    """A `Graph` from a `Data`, a `HeteroData` or a `Batch`, or a `Dataset` from many of them.

    A `Data` gives the sets `"nodes"` and `"edges"`. A `HeteroData` gives a set for each node type,
    and one named `source__relation__target` for each edge type. Attributes become dicts of
    features, and strings go to a dataset's `info`. What PyG would shift in a batch becomes an
    `Index`, and further pairs, such as `edge_label_index`, become an edge set of that name.

    A `Batch` is read as it is now, with whatever transforms have done to it. Its rows are sorted
    by graph, and so are those of a `Data` with a `batch` vector.

    Args:
        data: One object, or else a PyG dataset or any iterable of objects, which is read once. A
            subset or a shuffled dataset keeps its order.
        owners: Where attributes go: `"nodes"`, `"edges"`, another set's name, `"globals"`, or
            `None` to leave one out. In a `HeteroData`, a key such as `"paper/y"` names the
            attribute of one type. By default an attribute goes by its type, its name (`x`, `pos`,
            `node_*`, `edge_*`) or else its length in all graphs, and doubt is an error.

    >>> import torch, torch_geometric  # doctest: +SKIP
    >>> pair = torch_geometric.data.Data(  # doctest: +SKIP
    ...     x=torch.ones(2, 3), edge_index=torch.tensor([[0], [1]]), y=torch.tensor([7])
    ... )
    >>> gp.interop.from_pyg(pair).globals  # doctest: +SKIP
    {'y': array([7])}
    >>> gp.interop.from_pyg([pair, pair]).graph.receivers.tolist()  # doctest: +SKIP
    [1, 3]
    """
    owners = owners or {}
    if is_graph_object(data):
        graph, _ = Placer(read_graph_object(data, owners), owners, is_dataset=False).build()
        return graph
    graph, info = Placer(read_many(data, owners), owners, is_dataset=True).build()
    return dataset_of_graph(graph, info=info)
