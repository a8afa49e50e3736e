"""Makes reprs and pickles name public paths, so that the modules behind them are free to move."""

import inspect
import sys

from ._ops.dense import DenseView, to_dense


def use_public_paths(package: str, *subpackages: str) -> None:
    """Set `__module__` on everything that these modules export, and on its methods."""
    for path in (package, *subpackages):
        module = sys.modules[path]
        for name in module.__all__:
            _set_module(getattr(module, name), path)

    # This class is not exported, so pickles reach it through the function that returns it.
    DenseView.__module__, DenseView.__qualname__ = package, "to_dense.DenseView"
    vars(to_dense)["DenseView"] = DenseView


def _set_module(value: object, path: str) -> None:
    if inspect.isclass(value):
        for member in vars(value).values():
            function = getattr(member, "__func__", member)  # A class method wraps its function.
            if inspect.isfunction(function):
                function.__module__ = path
    if not inspect.ismodule(value):
        value.__module__ = path
