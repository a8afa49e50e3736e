"""The batches of one epoch."""

import contextlib
import operator
from collections.abc import Callable, Generator
from typing import Any, SupportsIndex

from .._core.frozen import Public
from .._core.graphs.graph import Graph
from .._planning.history import History, How
from .._planning.plan import Plan, watched
from .delivery.delivery import Delivery
from .position import EpochCursor


class Epoch(metaclass=Public):
    """An `Epoch` holds the remaining batches of one epoch. `Loader.epoch` returns one.

    It has a length, can be indexed, and can be iterated any number of times. Without a `device` or
    a `sharding` it can be pickled, so it is a Grain data source as it is.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 4]))
    >>> batches = gp.Loader(data, gp.Budget(3, nodes=5, edges=0), seed=None).epoch(0)
    >>> len(batches), batches[1].n_node.tolist(), batches.plan.ids[1].tolist()
    (2, [4, 1, 0], [2, -1, -1])
    """

    def __init__(
        self,
        number: int,
        start: int,
        *,
        plan: Plan,
        delivery: Delivery,
        cursor: EpochCursor,
        history: History,
        how: How,
        remake: Callable[[int, int], "Epoch"],
    ) -> None:
        self._number, self._start, self._plan = number, start, plan
        self._delivery, self._cursor, self._remake = delivery, cursor, remake
        self._history, self._how = history, how

    @property
    def plan(self) -> Plan:
        """Return the plan of the whole epoch, for `gp.collect`."""
        return watched(self._plan, self._history)

    def __len__(self) -> int:
        return len(self._plan) - self._start

    def __getitem__(self, step: SupportsIndex) -> Graph:
        step = operator.index(step)
        if not -len(self) <= step < len(self):
            raise IndexError(f"there is no step {step}: {len(self)} steps remain in this epoch")
        self._cursor.read_by_number(1)
        if step % len(self) == len(self) - 1:
            self._record()
        return self._delivery.batch(self._plan, self._start + step % len(self))

    def __iter__(self) -> Generator[Graph, None, None]:
        steps = len(self._plan)
        with (
            contextlib.closing(self._delivery.batches(self._plan, self._start)) as batches,
            self._cursor.run(self._number, self._start, steps, self._how) as run,
        ):
            for next_step, batch in enumerate(batches, self._start + 1):
                self._cursor.move(run, next_step)
                if next_step == steps:
                    self._record()
                yield batch

    def _record(self) -> None:
        self._history.add(self._how, self._plan.ids, self._plan.budgets, self._number)

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled as the call `loader.epoch(number, start)`, for workers to read."""
        self._cursor.read_by_number(len(self))
        self._record()
        return self._remake, (self._number, self._start)

    def __repr__(self) -> str:
        """The same in every process, because Grain checks its checkpoints against it."""
        return f"Epoch({self._number}, start={self._start}, {self._cursor.fingerprint()})"
