"""The names that users' pickles and exported functions hold, and what they lead to."""

from types import ModuleType

from .export import register_for_export
from .old_pickles import open_old_pickles
from .public_names import use_public_paths


def keep_stored_names(package: ModuleType) -> None:
    """This runs once, when everything else has been imported."""
    use_public_paths(package, package.io, package.interop)
    open_old_pickles(package, package.io, package.interop)
    register_for_export(package.__name__)
