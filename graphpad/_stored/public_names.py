"""Makes pickles name public paths, so that the modules behind them are free to move.

A function takes its public module as `__module__`. A class cannot, because `inspect` would then
look for its source in the wrong file. So pickles find a class through its type, `Public`.
"""

import copyreg
import inspect
import pkgutil
from types import ModuleType
from typing import Any

from .._core.frozen import PUBLIC_PATHS, Public


def use_public_paths(*modules: ModuleType) -> None:
    """Give everything that these modules export, and its methods, its public path."""
    for module in modules:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value):
                PUBLIC_PATHS[value] = f"{module.__name__}.{name}"
                _move_methods(value, module.__name__)
            elif not inspect.ismodule(value):
                value.__module__ = module.__name__


def _move_methods(cls: type, module: str) -> None:
    for member in vars(cls).values():
        function = getattr(member, "__func__", member)  # A class method wraps its function.
        if inspect.isfunction(function):
            function.__module__ = module


def _reduce_class(cls: Public) -> Any:
    if cls not in PUBLIC_PATHS:  # It is a user's subclass, which is pickled as usual.
        return cls.__qualname__
    module, _, name = PUBLIC_PATHS[cls].rpartition(".")
    return pkgutil.resolve_name, (f"{module}:{name}",)


copyreg.pickle(Public, _reduce_class)
