"""Epochs of batches, with a position that can be saved."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import jax

from .._core.arrays import PyTree, as_count
from .._core.graph import Graph
from .._data.dataset import Dataset
from .._padding.budget import Budget
from .._padding.fill import Fill
from .._planning.order import Packing
from .._planning.plan import Plan, PlanOptions
from .delivery import Delivery
from .epoch import Epoch
from .placement import check_shards, count_parts, on_leading_axis
from .position import Cursor
from .scan import Step, check_step, loop_length, scan_rows
from .source import source_for


class Loader:
    """Batches of one shape from a dataset, epoch after epoch.

    Each `for batch in loader` is the next epoch. A graph that does not fit raises here.

    Args:
        data: The dataset.
        budget: The shapes of a batch, or of a shard.
        seed: As in `gp.plan`; so are `shards`, `packing`, `skip_oversize` and `drop_remainder`.
        fill: As in `gp.pad`.
        device: Put each batch on this device, one step ahead of use.
        sharding: Likewise, with the leading axis split over a mesh. `shards` defaults to the
            number of parts. If the mesh spans processes, each gathers only its own shards.
        prefetch: Batches that a thread prepares ahead. With 0 there is no thread, which is
            faster unless reading waits on a disk.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
    >>> [batch.n_node.tolist() for batch in gp.Loader(data, gp.Budget(3, nodes=5, edges=0))]
    [[3, 2, 0], [3, 2, 0]]
    """

    def __init__(
        self,
        data: Dataset,
        budget: Budget,
        *,
        seed: int | None = None,
        shards: int | None = None,
        packing: Packing | None = None,
        skip_oversize: bool = False,
        drop_remainder: bool = False,
        fill: Fill = None,
        device: Any = None,
        sharding: jax.NamedSharding | None = None,
        prefetch: int = 0,
    ) -> None:
        if device is not None and (sharding is not None or not isinstance(device, jax.Device)):
            raise TypeError("pass either device=, a jax.Device, or sharding=, a jax.NamedSharding")
        if sharding is not None:
            sharding = on_leading_axis(sharding)
            parts = count_parts(sharding)
            shards = parts if shards is None and any(sharding.spec) else shards
            check_shards(shards, sharding)
        self._data, self._budget, self._fill = data, budget, fill
        self._device, self._sharding = device, sharding
        self._prefetch = as_count(prefetch, "prefetch")
        self._options = PlanOptions.checked(
            seed=seed,
            shards=shards,
            packing=packing,
            skip_oversize=skip_oversize,
            drop_remainder=drop_remainder,
        )
        self._connect()
        self._planned = 0, self._source.plan(0, self._options)  # the latest epoch, and its plan
        if self._planned[1].shards != self._options.shards:
            raise ValueError(f"a {type(data).__name__} cannot be loaded with shards={shards}")
        self._next = 0, 0  # where the next `for` loop starts

    def _connect(self) -> None:
        """Make the helpers. They follow from the arguments, so they are not pickled."""
        self._source = source_for(self._data, self._budget, self._fill, "Loader")
        self._delivery = Delivery(self._source, self._device, self._sharding, self._prefetch)
        self._cursor = Cursor(self._source, self._options)

    def plan(self, epoch: int) -> Plan:
        """The plan of an epoch."""
        epoch = as_count(epoch, "epoch")
        planned = self._planned
        if self._options.seed is not None and planned[0] != epoch:
            self._planned = planned = epoch, self._source.plan(epoch, self._options)
        return planned[1]

    def epoch(self, epoch: int, start: int = 0) -> Epoch:
        """The batches of an epoch from step `start` on. Earlier batches are never built."""
        return Epoch(
            as_count(epoch, "epoch"),
            self._checked_start(epoch, start),
            plan_rows=self.plan(epoch).ids,
            delivery=self._delivery,
            cursor=self._cursor,
            remake=self.epoch,
        )

    def _checked_start(self, epoch: int, start: int) -> int:
        steps, start = len(self.plan(epoch)), as_count(start, "start")
        if start > steps:
            raise ValueError(f"cannot start at step {start}: epoch {epoch} has {steps} steps")
        return start

    def __iter__(self) -> Iterator[Graph]:
        epoch, start = self._next
        self._next = epoch + 1, 0
        return iter(self.epoch(epoch, start))

    def __len__(self) -> int:
        """The steps that the next `for` loop will take."""
        return len(self.plan(self._next[0])) - self._next[1]

    def scan(self, step: Step, state: PyTree, epoch: int, start: int = 0) -> tuple[PyTree, PyTree]:
        """`gp.scan_epoch` over `self.epoch(epoch, start)`. The data moves to the device once."""
        check_step(step)
        rows = self.plan(epoch).ids[self._checked_start(epoch, start) :]
        length = loop_length(self._source, self._options.shards)
        source = self._delivery.device_source()
        result = scan_rows(step, state, source, rows, length=length, sharding=self._sharding)
        self._cursor.position = operator.index(epoch) + 1, 0
        return result

    def position(self) -> dict[str, Any]:
        """A small JSON value that says which batch comes after the last one handed out.

        It follows `for` loops, `epoch` and `scan` alike. Those two are told their epoch, so they
        do not change which one the next `for` loop over the loader takes; only `restore` does.
        """
        return self._cursor.saved()

    def restore(self, position: Mapping[str, Any]) -> tuple[int, int]:
        """Make the next `for` loop continue from a saved `position`.

        Returns:
            The epoch and the step, for `loader.epoch(epoch, start=step)`.

        Raises:
            ValueError: If the sizes, the budget, the seed or an option differ from the saved ones.
        """
        epoch, step = self._cursor.read(position)
        self._cursor.position = self._next = epoch, self._checked_start(epoch, step)
        return epoch, step

    def __getstate__(self) -> dict[str, Any]:
        """These keys are in users' pickles. Worker processes need nothing that is on a device."""
        helpers = ("_source", "_delivery", "_cursor")
        state = {key: value for key, value in vars(self).items() if key not in helpers}
        return state | {"_options": self._options._asdict(), "_position": self._cursor.position}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        # The first release also pickled what it had derived from the arguments.
        unwanted = ("_position", "_fills", "_digest", "_host_data")
        vars(self).update({key: value for key, value in state.items() if key not in unwanted})
        self._options = PlanOptions(**state["_options"])
        self._connect()
        self._cursor.position = state["_position"]

    def __repr__(self) -> str:
        options = ", ".join(
            f"{key}={value!r}"
            for key, value in self._options._asdict().items()
            if value is not None and value is not False
        )
        return f"Loader({self._data}, {self._budget}, {options})"
