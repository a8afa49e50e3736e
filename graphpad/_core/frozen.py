"""Base classes for exported classes, immutable objects and immutable pytree nodes."""

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import jax

PUBLIC_PATHS: dict[type, str] = {}  # `_stored/public_names.py` fills this in.


class Public(type):
    """The type of every exported class. It lets a pickle name the class by its public path."""

    def __repr__(cls) -> str:
        return f"<class '{PUBLIC_PATHS[cls]}'>" if cls in PUBLIC_PATHS else super().__repr__()


class Frozen(metaclass=Public):
    """An object whose attributes are set once, through `_set`."""

    def _set(self, **fields: Any) -> Self:
        for name, value in fields.items():
            object.__setattr__(self, name, value)
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; use replace() to change {name}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; cannot delete {name}")


F = TypeVar("F", bound=Frozen)


def unchecked(cls: type[F], **fields: Any) -> F:
    """An instance with these attributes, made without running its constructor."""
    return object.__new__(cls)._set(**fields)


class Node(Frozen):
    """A pytree node that unflattens without running its constructor's checks."""

    _children: ClassVar[tuple[str, ...]] = ()
    _static: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        keys = [jax.tree_util.GetAttrKey(name) for name in cls._children]

        def flatten(node: Node) -> tuple[list[Any], tuple[Any, ...]]:
            fields = node.__dict__
            return [fields[n] for n in cls._children], tuple([fields[n] for n in cls._static])

        def flatten_with_keys(node: Node) -> tuple[list[Any], tuple[Any, ...]]:
            children, static = flatten(node)
            return list(zip(keys, children, strict=True)), static

        def unflatten(static: tuple[Any, ...], children: Sequence[Any]) -> Node:
            node = object.__new__(cls)
            node.__dict__.update(zip(cls._children, children, strict=True))
            node.__dict__.update(zip(cls._static, static, strict=True))
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)  # type: ignore[arg-type]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed.

        >>> gp.Index([0, 2], into="nodes").replace(into="atoms")
        Index(int32[2], into='atoms')
        >>> gp.Ragged.from_list([[1, 2], [3]]).replace(values=[7, 8, 9]).to_list()
        [[7, 8], [9]]
        >>> gp.Coo([[1]], [5], [2]).replace(dense_shape=[4]).to_dense()[0].tolist()
        [0, 5, 0, 0]
        """
        return type(self)(**{**self.__dict__, **changes})
