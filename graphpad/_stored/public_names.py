"""Makes reprs and pickles name public paths, so that the modules behind them are free to move."""

import inspect
import sys
from collections.abc import Callable

from .._core.graphs.graph_part import GraphPart
from .._core.graphs.layer import Layer
from .._core.graphs.moving_graph import MovingGraph
from .._geometry.verlet import VerletList
from .._ops.dense import DenseView, to_dense
from .._ops.layers import layers
from .._partition.partition import partition
from .._sampling.links.held_out import HeldOut
from .._sampling.links.split import split_edges


def use_public_paths(package: str, *subpackages: str) -> None:
    """Set `__module__` on everything that these modules export, and on its methods."""
    for path in (package, *subpackages):
        module = sys.modules[path]
        for name in module.__all__:
            _set_module(getattr(module, name), path)

    # These classes are not exported, so pickles reach each through the function that returns it.
    makers: dict[type, Callable[..., object]] = {
        DenseView: to_dense,
        GraphPart: partition,
        HeldOut: split_edges,
        Layer: layers,
        MovingGraph: VerletList.update,
    }
    for result, function in makers.items():
        result.__module__, result.__qualname__ = (
            package,
            f"{function.__qualname__}.{result.__name__}",
        )
        vars(function)[result.__name__] = result


def _set_module(value: object, path: str) -> None:
    if inspect.isclass(value):
        for member in vars(value).values():
            function = getattr(member, "__func__", member)  # A class method wraps its function.
            if inspect.isfunction(function):
                function.__module__ = path
    if not inspect.ismodule(value):
        value.__module__ = path
