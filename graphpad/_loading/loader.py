"""Epochs of batches, with a position that can be saved."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import operator
from collections.abc import Generator, Iterator, Mapping
from typing import Any, SupportsIndex

import jax
import numpy as np

from .._shaping.budget import Budget
from .._shaping.fill import Fill, resolve_fill
from .._structures.arrays import PyTree, as_count
from .._structures.graph import Graph
from .dataset import Dataset, check_dataset
from .placement import (
    check_shards,
    count_parts,
    in_thread,
    local_shards,
    on_leading_axis,
    one_ahead,
    place,
)
from .plan import Packing, Plan, is_tight, plan
from .scan import Step, resident, scan_epoch
from .take import take_steps

# Raise this, and keep the old planner for old positions, if a plan for given arguments changes.
_POSITION_VERSION = 1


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
        check_dataset(data, "Loader")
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
        self._options: dict[str, Any] = {
            "seed": None if seed is None else as_count(seed, "seed"),
            "shards": None if shards is None else as_count(shards, "shards", 1),
            "packing": "tight" if is_tight(seed, packing) else "arrival",
            "skip_oversize": bool(skip_oversize),
            "drop_remainder": bool(drop_remainder),
        }
        self._planned = 0, plan(data, budget, **self._options)
        self._fills = resolve_fill(data._table, fill)
        self._position = 0, 0  # the batch after the last one handed out
        self._next = 0, 0  # where the next `for` loop starts

    def plan(self, epoch: int) -> Plan:
        """The plan of an epoch."""
        epoch = as_count(epoch, "epoch")
        planned = self._planned
        if self._options["seed"] is not None and planned[0] != epoch:
            self._planned = planned = (
                epoch,
                plan(self._data, self._budget, epoch=epoch, **self._options),
            )
        return planned[1]

    def epoch(self, epoch: int, start: int = 0) -> "Epoch":
        """The batches of an epoch from step `start` on. Earlier batches are never built."""
        steps, start = len(self.plan(epoch)), as_count(start, "start")
        if start > steps:
            raise ValueError(f"cannot start at step {start}: epoch {epoch} has {steps} steps")
        return Epoch(self, operator.index(epoch), start)

    def __iter__(self) -> Iterator[Graph]:
        epoch, start = self._next
        self._next = epoch + 1, 0
        return iter(self.epoch(epoch, start))

    def __len__(self) -> int:
        """The steps that the next `for` loop will take."""
        return len(self.plan(self._next[0])) - self._next[1]

    def scan(self, step: Step, state: PyTree, epoch: int, start: int = 0) -> tuple[PyTree, PyTree]:
        """`gp.scan_epoch` over `self.epoch(epoch, start)`. The data moves to the device once."""
        steps = dataclasses.replace(self.plan(epoch), ids=self.epoch(epoch, start)._ids)
        result = scan_epoch(
            step, state, self._device_data, steps, fill=self._fill, sharding=self._sharding
        )
        self._position = operator.index(epoch) + 1, 0
        return result

    def position(self) -> dict[str, Any]:
        """A small JSON value that says which batch comes after the last one handed out.

        It follows `for` loops, `epoch` and `scan` alike. Those two are told their epoch, so they
        do not change which one the next `for` loop over the loader takes; only `restore` does.
        """
        epoch, step = self._position
        return {"version": _POSITION_VERSION, "epoch": epoch, "step": step, **self._fingerprint()}

    def restore(self, position: Mapping[str, Any]) -> tuple[int, int]:
        """Make the next `for` loop continue from a saved `position`.

        Returns:
            The epoch and the step, for `loader.epoch(epoch, start=step)`.

        Raises:
            ValueError: If the sizes, the budget, the seed or an option differ from the saved ones.
        """
        own = self.position()
        if (
            isinstance(position, Mapping)
            and position.get("version", _POSITION_VERSION) != _POSITION_VERSION
        ):
            raise ValueError(
                f"this position has version {position['version']}, and this graphpad reads "
                f"version {_POSITION_VERSION}; upgrade graphpad"
            )
        if not isinstance(position, Mapping) or position.keys() != own.keys():
            raise ValueError(f"expected a dict from loader.position(), got {position!r}")
        changes = [
            f"{key} was {position[key]!r} and is now {value!r}"
            for key, value in self._fingerprint().items()
            if position[key] != value
        ]
        if changes:
            raise ValueError(
                f"this position belongs to another loader: {'; '.join(changes)}. "
                "Build the loader as it was, or start a new epoch with loader.epoch(...)."
            )
        epoch, step = as_count(position["epoch"], "epoch"), as_count(position["step"], "step")
        self.epoch(epoch, step)  # raises if the epoch has no such step
        self._position = self._next = epoch, step
        return epoch, step

    def _fingerprint(self) -> dict[str, Any]:
        return {
            "sizes": self._digest,
            "budget": json.loads(self._budget.to_json()),
            **self._options,
        }

    @functools.cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(json.dumps(self._data._table.form.links).encode())
        for sizes in self._data.sizes.values():
            digest.update(sizes.astype("<i4").tobytes())
        return f"{len(self._data)} graphs, {digest.hexdigest()[:16]}"

    @functools.cached_property
    def _host_data(self) -> Dataset:
        return self._data._on_host()

    @property
    def _device_data(self) -> Dataset:
        x64, data = self.__dict__.get("_moved", (None, None))
        if x64 != jax.enable_x64.value:
            with jax.ensure_compile_time_eval():  # This outlives any trace that first asks for it.
                if self._device is not None:
                    data = self._data.to_device(self._device)
                else:
                    data = resident(self._data, self._sharding)
            self._moved = jax.enable_x64.value, data
        return data

    def __getstate__(self) -> dict[str, Any]:
        """Worker processes need no copy of what is on the device."""
        return {key: value for key, value in self.__dict__.items() if key != "_moved"}

    def __repr__(self) -> str:
        options = ", ".join(
            f"{key}={value!r}"
            for key, value in self._options.items()
            if value is not None and value is not False
        )
        return f"Loader({self._data}, {self._budget}, {options})"


class Epoch:
    """The remaining batches of one epoch: sized, iterable any number of times, and indexable.

    Without a `device` or a `sharding` it can be pickled, so it is a Grain data source as it is.
    """

    def __init__(self, loader: Loader, epoch: int, start: int) -> None:
        self._loader, self._epoch, self._start = loader, epoch, start
        self._ids = loader.plan(epoch).ids[start:]

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, step: SupportsIndex) -> Graph:
        step = operator.index(step)
        if not -len(self) <= step < len(self):
            raise IndexError(f"there is no step {step}: {len(self)} steps remain in this epoch")
        return next(self._batches(self._ids[step][None]))

    def __iter__(self) -> Iterator[Graph]:
        loader, batches = self._loader, self._batches(self._ids)
        if loader._prefetch:
            batches = in_thread(batches, loader._prefetch)
        elif loader._device is not None or loader._sharding is not None:
            batches = one_ahead(batches)
        last = self._start + len(self)
        with contextlib.closing(batches):
            for step, batch in enumerate(batches, self._start + 1):
                loader._position = (self._epoch, step) if step < last else (self._epoch + 1, 0)
                yield batch

    def _batches(self, ids: np.ndarray) -> Generator[Graph, None, None]:
        loader, shards = self._loader, self._loader._options["shards"]
        data, sharding = loader._host_data, loader._sharding
        if shards is not None and sharding is not None:
            ids = ids[:, local_shards(shards, sharding)]
        batches = take_steps(data._table, data._starts, ids, loader._budget, loader._fills)
        target = loader._device if sharding is None else sharding
        return batches if target is None else (place(batch, target, shards) for batch in batches)

    def __repr__(self) -> str:
        """The same in every process, because Grain checks its checkpoints against it."""
        return f"Epoch({self._epoch}, start={self._start}, {self._loader._fingerprint()})"
