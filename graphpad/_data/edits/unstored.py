"""Giving a dataset edges that it searches for and does not store, and taking those away."""

import numpy as np

from ..._search.systems import GeometryNames
from ..contents import DatasetContents
from ..dataset import Dataset, contents_of, dataset_of
from ..searched import EdgeSearch, counted, counted_in, with_empty_edge_set
from ..store.checks import checked_chunks
from .chunked import StorePath
from .mapping import EditedGraphs, with_edited_graphs


def with_counted_edges(
    data: Dataset, cutoff: float, names: GeometryNames, path: StorePath | None
) -> Dataset:
    """The dataset with edges that it does not store."""
    contents = contents_of(data)
    if contents.metadata.search is not None:
        raise contents.metadata.search.refusal(f'it cannot search for "{names.edges}" too')
    columns = with_empty_edge_set(contents.columns.on_host(), names)
    search = EdgeSearch(cutoff, names, np.zeros(len(data), np.int32))
    if path is None:
        metadata = contents.metadata._replace(search=counted_in(columns, search))
        return dataset_of(DatasetContents(columns, metadata), type(data))
    tables = counted((table for _, table in checked_chunks(columns)), search)
    return dataset_of(with_edited_graphs(contents, EditedGraphs(tables, search), path), type(data))


def without_search_for(data: Dataset, name: str) -> Dataset:
    """If the dataset searches for the edges `name`, which are to be replaced, one with none."""
    contents = contents_of(data)
    search = contents.metadata.search
    if search is None or search.names.edges != name:
        return data
    metadata = contents.metadata._replace(search=None)
    return dataset_of(DatasetContents(contents.columns, metadata), type(data))
