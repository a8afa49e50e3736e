"""Sets with neither rows nor features, such as the edges of a lone atom, among other graphs."""

from collections.abc import Sequence

from ..arrays import PyTree
from ..checks.spec import binding_spec, empty_table
from ..graphs.graph import Graph, num_rows_of, schema_of
from ..graphs.sets import replace_in_set
from .convert import to_graph, to_table
from .table import Table


def with_features_for_bare_sets(graphs: Sequence[Graph], like: Table | None) -> Sequence[Graph]:
    """Give each such set the features that it has in `like` or in another graph, with no rows."""
    kinds = {schema_of(graph): graph for graph in graphs if isinstance(graph, Graph)}
    blanks = [] if like is None or like.schema in kinds else [like]
    if len(kinds) + len(blanks) < 2 or not all(isinstance(graph, Graph) for graph in graphs):
        return graphs
    if not any(map(_bare_sets, graphs)):
        return graphs
    blanks += [empty_table(binding_spec(to_table(graph)), guess=True) for graph in kinds.values()]
    features: dict[str, PyTree] = {}
    for blank in blanks:
        for name, rows in to_graph(blank, dict.fromkeys(blank.schema.axes, 0)).sets.items():
            if rows.features is not None:
                features.setdefault(name, rows.features)
    return [_filled(graph, features) for graph in graphs]


def _bare_sets(graph: Graph) -> list[str]:
    sets = graph.sets.items()
    return [name for name, rows in sets if rows.features is None and not num_rows_of(graph, name)]


def _filled(graph: Graph, features: dict[str, PyTree]) -> Graph:
    filled = {
        name: replace_in_set(name, graph.sets[name], features=features[name])
        for name in _bare_sets(graph)
        if name in features
    }
    return graph.replace(sets={**graph.sets, **filled}) if filled else graph
