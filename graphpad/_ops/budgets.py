"""What an edit or a branch does when it is given no budget."""

from .._core.graphs.graph import Graph, schema_of
from .._core.tables.convert import axis_lengths
from .._padding.budget import Budget
from .._padding.fill import Fill


def own_budget(graph: Graph) -> Budget:
    """The budget with the graph's own shapes."""
    lengths = axis_lengths(graph)
    return Budget(graph.num_graphs, {axis: lengths[axis] for axis in schema_of(graph).axes[1:]})


def check_fill_has_budget(fill: Fill, budget: Budget | None) -> None:
    if budget is None and fill is not None:
        raise ValueError("fill needs a budget: without one there is no padding to fill")
