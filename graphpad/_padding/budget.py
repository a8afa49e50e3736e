"""The fixed shape that graphs are padded to."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from types import MappingProxyType
from typing import Any

import jax

from .._core.arrays import INT32_MAX, as_count
from .._core.frozen import Frozen
from .._core.graphs.schema import GLOBALS, SEEDS


class _Maximums(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise KeyError(
            f"this budget has no max_per_graph for {name!r}; find_buckets sets one for each node "
            "set if it is given a batch_size"
        )


@jax.tree_util.register_static
class Budget(Frozen):
    """A `Budget` gives the fixed sizes that a batch is padded to, the padding included.

    A budget is hashable, and static under `jit`. `budget[name]` is the number of rows in a set.

    Args:
        graphs: The number of graphs, both real and padding.
        sets: The number of rows in each set, and of values in each ragged or sparse feature.
        nodes: Short for `sets={"nodes": ...}`.
        edges: Short for `sets={"edges": ...}`.
        min_per_graph: The rows that every graph must have in a set, padding graphs included.
        max_per_graph: The most rows that a real graph may have in a set. It gives `to_dense` a
            static number of slots.
        max_graphs: The most real graphs in a batch. Without it, all `graphs` may be real, because
            graphs that fill every set exactly need no padding graph.
        hops: For samples, the most real rows that each set but `"seeds"` has within 0, 1, 2 and so
            on hops of the seeds. They are the sizes of `gp.layers`. `sampler.budget()` sets them.

    >>> gp.Budget(graphs=9, nodes=128, edges=256)["nodes"]
    128
    """

    # These names are in users' pickles. The last three are set only on budgets that use them.
    graphs: int
    _rows: dict[str, int]
    _least: dict[str, int]
    _most: Mapping[str, int] = MappingProxyType({})
    max_graphs: int | None = None
    _hops: Mapping[str, tuple[int, ...]] = MappingProxyType({})

    def __init__(
        self,
        graphs: int,
        sets: Mapping[str, int] | None = None,
        *,
        nodes: int | None = None,
        edges: int | None = None,
        min_per_graph: Mapping[str, int] | None = None,
        max_per_graph: Mapping[str, int] | None = None,
        max_graphs: int | None = None,
        hops: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        if not isinstance(sets, Mapping | None):
            raise TypeError(f"sets must map names to rows, got {sets!r}; try nodes= and edges=")
        rows = dict(sets or {})
        for name, count in (("nodes", nodes), ("edges", edges)):
            if count is not None:
                if name in rows:
                    raise ValueError(f'"{name}" is given twice: as a keyword and in sets')
                rows[name] = count
        for name in rows:
            if not isinstance(name, str) or name == GLOBALS:
                raise ValueError(f'a set\'s name is a string other than "globals", got {name!r}')
        least = _per_graph(min_per_graph, "min_per_graph", rows)
        most = _per_graph(max_per_graph, "max_per_graph", rows)
        for name, count in most.items():
            if count < least.get(name, 0):
                raise ValueError(
                    f'max_per_graph for "{name}" is {count}, which is less than its '
                    f"min_per_graph of {least[name]}"
                )
        self._set(
            graphs=_size(graphs, "graphs"),
            _rows={name: _size(rows[name], f'the budget for "{name}"') for name in sorted(rows)},
            _least={name: count for name, count in least.items() if count},
        )
        if most:
            self._set(_most=most)
        if max_graphs is not None:
            self._set(max_graphs=_size(max_graphs, "max_graphs"))
        if by_hop := _checked_hops(hops or {}, rows):
            self._set(_hops=by_hop)

    @property
    def sets(self) -> Mapping[str, int]:
        """Return the number of rows in each set, by name."""
        return MappingProxyType(self._rows)

    @property
    def min_per_graph(self) -> Mapping[str, int]:
        """Return the fewest rows that a graph must have, for each set that has such a limit."""
        return MappingProxyType(self._least)

    @property
    def max_per_graph(self) -> Mapping[str, int]:
        """Return the most rows that a real graph may have, for each set that has such a limit."""
        return MappingProxyType(_Maximums(self._most))

    @property
    def hops(self) -> Mapping[str, tuple[int, ...]]:
        """Return a sample's most real rows within each number of hops, if this budget has them."""
        return MappingProxyType(self._hops)

    def __getitem__(self, name: str) -> int:
        if name not in self._rows:
            raise KeyError(f"{self} has no set {name!r}")
        return self._rows[name]

    def replace(self, **changes: Any) -> "Budget":
        """Return a copy with some of the constructor's arguments changed.

        `sets` changes only the sets that it names, and the others keep their sizes. New sizes drop
        the `hops`, which belong to the old ones.

        >>> gp.Budget(4, nodes=8, edges=16).replace(sets={"edges": 32})
        Budget(graphs=4, nodes=8, edges=32)
        """
        rows = {**self._rows, **changes.pop("sets", {})}
        rows |= {name: changes.pop(name) for name in ("nodes", "edges") if name in changes}
        if rows != self._rows:
            changes.setdefault("hops", None)
        return Budget(**{**self._arguments(), "sets": rows, **changes})

    def union(self, *others: "Budget") -> "Budget":
        """Return a budget that holds whatever this one or any of `others` holds.

        The result has the largest size on each axis, plus the rows that `min_per_graph` sets aside
        for any added graphs. A graph that fitted only by filling an axis exactly may need one more
        row. `max_per_graph`, `max_graphs` and `hops` remain only where all the budgets have them.
        `a | b` is short for `a.union(b)`.

        >>> gp.Budget(4, nodes=8).union(gp.Budget(2, nodes=16))
        Budget(graphs=4, nodes=16)
        """
        budgets = (self, *others)
        for other in others:
            if (other._rows.keys(), other._least) != (self._rows.keys(), self._least):
                raise ValueError(f"{self} and {other} differ in their sets or min_per_graph")
        free = {name: max(b._free(name) for b in budgets) for name in self._rows}
        capped = [name for name in self._most if all(name in b._most for b in budgets)]
        most = {name: max(b._most[name] for b in budgets) for name in capped}
        caps = [b.max_graphs for b in budgets if b.max_graphs is not None]
        union = self._from_free(max(b.graphs for b in budgets), free, most)
        by_set = {name: [b._hops.get(name, ()) for b in budgets] for name in self._hops}
        hops = {name: [*map(max, zip(*sizes, strict=False))] for name, sizes in by_set.items()}
        return union.replace(max_graphs=max(caps) if len(caps) == len(budgets) else None, hops=hops)

    def __or__(self, other: "Budget") -> "Budget":
        return self.union(other)

    def with_headroom(self, fraction: float) -> "Budget":
        """Enlarge the graphs, every set, `max_per_graph` and `hops` by `fraction`, rounding up.

        >>> gp.Budget(10, nodes=100).with_headroom(0.1)
        Budget(graphs=11, nodes=110)
        """
        if not 0 <= fraction < math.inf:
            raise ValueError(f"headroom must be 0 or more, got {fraction}")
        factor = 1 + Fraction(str(float(fraction)))  # in floats, 100 * 1.1 rounds up to 111
        return self._map(lambda size: math.ceil(size * factor))

    def round_up(self, multiple_of: int) -> "Budget":
        """Round the graphs, every set, `max_per_graph` and `hops` up to a multiple of a number.

        >>> gp.Budget(10, nodes=100).round_up(8)
        Budget(graphs=16, nodes=104)
        """
        step = as_count(multiple_of, "multiple_of", 1)
        return self._map(lambda size: size + -size % step)

    def ladder(self, count: int, *, factor: float = 2) -> tuple["Budget", ...]:
        """Return up to `count` budgets of growing size, of which this one is the last.

        Each has about `factor` times the rows of the one before. All have the same number of
        graphs, so that outputs with a row for each graph have one shape.

        >>> [budget["nodes"] for budget in gp.Budget(2, nodes=64).ladder(3)]
        [16, 32, 64]
        """
        if not factor > 1:
            raise ValueError(f"factor must be more than 1, got {factor}")
        rungs = []
        for rung in reversed(range(as_count(count, "count", 1))):
            free = {name: math.ceil(self._free(name) / factor**rung) for name in self._rows}
            most = {
                name: max(math.ceil(rows / factor**rung), self._minimum(name))
                for name, rows in self._most.items()
            }
            rungs.append(self._from_free(self.graphs, free, most))
        return tuple(dict.fromkeys(rungs))

    def to_json(self) -> str:
        """Return the budget as JSON text, which `Budget.from_json` reads.

        >>> gp.Budget(4, nodes=8).to_json()
        '{"graphs": 4, "sets": {"nodes": 8}, "min_per_graph": {}}'
        """
        return json.dumps(self._arguments())

    @classmethod
    def from_json(cls, text: str) -> "Budget":
        """Read a budget from the text that `Budget.to_json` wrote.

        >>> gp.Budget.from_json('{"graphs": 4, "sets": {"nodes": 8}}')
        Budget(graphs=4, nodes=8)
        """
        fields = json.loads(text)
        known = {"graphs", "sets", "min_per_graph", "max_per_graph", "max_graphs", "hops"}
        if not isinstance(fields, dict) or not {"graphs", "sets"} <= fields.keys() <= known:
            raise ValueError(
                'a budget is an object with "graphs", "sets" and optionally "min_per_graph", '
                f'"max_per_graph", "max_graphs" and "hops", got {text}'
            )
        return cls(**fields)

    def _arguments(self) -> dict[str, Any]:
        required = {"graphs": self.graphs, "sets": self._rows, "min_per_graph": self._least}
        return required | self._caps()

    def _caps(self) -> dict[str, Any]:
        """The further upper limits, where they are used."""
        most, hops = self._most or None, self._hops or None
        caps = {"max_per_graph": most, "max_graphs": self.max_graphs, "hops": hops}
        return {name: value for name, value in caps.items() if value is not None}

    def _minimum(self, name: str) -> int:
        return self._least.get(name, 0)

    def _free(self, name: str) -> int:
        """The rows that are left once every graph has its minimum."""
        return self._rows[name] - self._minimum(name) * self.graphs

    def _from_free(self, graphs: int, free: Mapping[str, int], most: Mapping[str, int]) -> "Budget":
        rows = {name: count + self._minimum(name) * graphs for name, count in free.items()}
        return self.replace(graphs=graphs, sets=rows, max_per_graph=most)

    def _map(self, grow: Callable[[int], int]) -> "Budget":
        """Grow every axis, without letting added graphs' minimum eat into the free rows."""
        graphs = grow(self.graphs)
        rows = {
            name: grow(count + self._minimum(name) * (graphs - self.graphs))
            for name, count in self._rows.items()
        }
        most = {name: grow(count) for name, count in self._most.items()}
        hops = {name: [*map(grow, sizes)] for name, sizes in self._hops.items()}
        return self.replace(graphs=graphs, sets=rows, max_per_graph=most, hops=hops)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Budget) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((self.graphs, *self._rows.values()))

    def __repr__(self) -> str:
        if self._rows.keys() <= {"nodes", "edges"}:
            parts = [f"{name}={self._rows[name]}" for name in reversed(self._rows)]
        else:
            parts = [f"sets={self._rows}"]
        if self._least:
            parts.append(f"min_per_graph={self._least}")
        parts += [f"{name}={value}" for name, value in self._caps().items()]
        return f"Budget({', '.join([f'graphs={self.graphs}', *parts])})"


def _per_graph(
    given: Mapping[str, int] | None, what: str, rows: Mapping[str, int]
) -> dict[str, int]:
    given = given or {}
    if not isinstance(given, Mapping):
        raise TypeError(f'{what} is keyed by set, as in {{"nodes": 8}}; got {given!r}')
    for name in given:
        if name not in rows:
            raise ValueError(f'{what} names "{name}", but the sets are {list(rows)}')
    return {name: _size(given[name], f'{what} for "{name}"') for name in sorted(given)}


def _checked_hops(
    given: Mapping[str, Sequence[int]], rows: Mapping[str, int]
) -> dict[str, tuple[int, ...]]:
    if not isinstance(given, Mapping):
        raise TypeError(f'hops is keyed by set, as in {{"nodes": [8, 40], ...}}; got {given!r}')
    hops = {
        name: tuple(_size(n, f'hops for "{name}"') for n in given[name]) for name in sorted(given)
    }
    for name, sizes in hops.items():
        if name not in rows or name == SEEDS:
            raise ValueError(
                f'hops names "{name}", but takes the sets {sorted(rows.keys() - {SEEDS})}'
            )
        if len(sizes) != max(map(len, hops.values())) or list(sizes) != sorted(sizes):
            raise ValueError(
                f'hops for "{name}" is {list(sizes)}; every set needs as many numbers as the '
                "others, and each counts the rows of all earlier hops too"
            )
    return hops if any(hops.values()) else {}


def _size(value: int, what: str) -> int:
    count = as_count(value, what)
    if count > INT32_MAX:
        raise ValueError(f"{what} must fit int32 (at most {INT32_MAX}), got {count}")
    return count
