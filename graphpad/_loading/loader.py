"""Epochs of batches, with a position that can be saved."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from .._core.arrays import ArrayLike, PyTree, as_count
from .._core.frozen import Public
from .._core.graphs.graph import Graph
from .._padding.buckets import as_budgets
from .._padding.budget import Budget
from .._padding.fill import Fill
from .._planning.checks import check_no_bucket_dropped, check_not_emptied
from .._planning.history import History, How
from .._planning.options import PlanOptions
from .._planning.order import Packing
from .._planning.plan import Plan, watched
from .collect import OrderedOutputs, as_whole_source
from .delivery.delivery import Delivery
from .delivery.placement import check_shards, count_pieces, on_leading_axis
from .delivery.precision import DataCheck
from .epoch import Epoch
from .position import EpochCursor
from .scan.feeds import feeds_for
from .scan.loop import Step, run_loops
from .sources.interface import source_for
from .sources.kinds import Data

_PICKLED = (
    "_data",
    "_budget",
    "_fill",
    "_device",
    "_sharding",
    "_prefetch",
    "_numpy_only",
    "_planned",
)


class Loader(metaclass=Public):
    """A `Loader` yields batches of one shape from a dataset or a sampler, epoch after epoch.

    Each `for batch in loader` runs the next epoch. If a graph does not fit the budget, the
    constructor raises, unless `skip_oversize` is set. `gp.plan` says more about the arguments that
    it shares with this class.

    Args:
        data: A `Dataset`, a `NodeSampler` or a `LinkSampler`. For a sampler, whatever is said here
            of graphs holds for its seeds.
        budget: The shapes of a batch, or of a shard. Several budgets give an epoch of several
            shapes.
        seed: The seed that shuffles each epoch. `None` keeps dataset order.
        shards: The number of batches that are stacked in a step, one for each device.
        packing: How batches are filled: `"tight"`, `"arrival"` or `"thorough"`.
        skip_oversize: Whether to leave out graphs that do not fit alone.
        drop_remainder: Whether to leave out a last step that has fewer batches than shards. It is
            an error to run an epoch if that leaves nothing of it, or nothing of one budget.
        fill: The values of padding rows, as in `gp.pad`.
        device: The batches are put on this device before they are needed. Batches of less than
            about 2 MB are moved many at a time, in chunks of at most 28 MB.
        sharding: The batches are put on this mesh before they are needed, split along their leading
            axis. `shards` defaults to the number of parts. If the mesh spans processes, each
            process gathers only its own shards.
        prefetch: How many batches a background thread prepares while you use the current one. With
            0, the loader works only while you wait for a batch, which is faster unless reading
            waits on a disk. Even then, it may share large copies with a second thread, which ends
            before the batch is handed out.
        weights: A number for each graph. Each epoch then draws graphs in proportion to these.
        epoch_size: How many graphs an epoch has.
        numpy_only: Unless its x64 mode is on, JAX keeps 32 bits of each number. So it is an error
            if a 64-bit feature would wrap, become infinite or lose its spread there. If JAX never
            computes with such a feature, pass `True` to get it in NumPy batches all the same.

    >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
    >>> [batch.n_node.tolist() for batch in gp.Loader(data, gp.Budget(3, nodes=5, edges=0))]
    [[3, 2, 0], [3, 2, 0]]
    """

    def __init__(
        self,
        data: Data,
        budget: Budget | Sequence[Budget],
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
        weights: ArrayLike | None = None,
        epoch_size: int | None = None,
        numpy_only: bool = False,
    ) -> None:
        if device is not None and not isinstance(device, jax.Device):
            raise TypeError(
                f"device= takes a jax.Device, such as jax.devices()[0], and got {device!r}; "
                "for a mesh, pass sharding="
            )
        if device is not None and sharding is not None:
            raise TypeError("pass either device=, a jax.Device, or sharding=, a jax.NamedSharding")
        if sharding is not None:
            sharding = on_leading_axis(sharding)
            if shards is None and any(sharding.spec):
                shards = count_pieces(sharding)
            check_shards(shards, sharding)
        budgets = as_budgets(budget)
        self._budget = budgets[0] if len(budgets) == 1 else budgets
        self._data, self._fill, self._device, self._sharding = data, fill, device, sharding
        self._prefetch, self._numpy_only = as_count(prefetch, "prefetch"), bool(numpy_only)
        self._options = PlanOptions.checked(
            seed=seed,
            shards=shards,
            packing=packing,
            skip_oversize=skip_oversize,
            drop_remainder=drop_remainder,
            weights=weights,
            epoch_size=epoch_size,
        )
        self._connect()
        plan = self._source.plan(0, self._options)
        if plan.shards != self._options.shards:
            raise ValueError(f"a {type(data).__name__} cannot be loaded with shards={shards}")
        self._planned = 0, plan  # the latest epoch, and its plan
        self._first_plan: Plan | None = plan  # until it is checked, on first use

    def _connect(self) -> None:
        """Make the helpers. They follow from the arguments, so they are not pickled."""
        self._source = source_for(self._data, as_budgets(self._budget), self._fill, "Loader")
        target = self._device if self._sharding is None else self._sharding
        self._check = DataCheck(self._data, self._source, numpy_only=self._numpy_only)
        self._delivery = Delivery(self._source, self._check, target, self._prefetch)
        self._cursor, self._history = EpochCursor(self._source, self._options), History(self._data)

    def plan(self, epoch: int) -> Plan:
        """Return the `Plan` of an epoch, which lists the graphs of each step.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
        >>> gp.Loader(data, gp.Budget(3, nodes=5, edges=0)).plan(0).ids.tolist()
        [[0, 1, -1], [2, -1, -1]]
        """
        return watched(self._plan(as_count(epoch, "epoch")), self._history)

    def _plan(self, epoch: int) -> Plan:
        planned_epoch, plan = self._planned
        if planned_epoch != epoch and self._options.seed is not None:
            plan = self._source.plan(epoch, self._options)
            self._planned = epoch, plan
        return plan

    def epoch(self, epoch: int, start: int | None = None) -> Epoch:
        """Return the batches of an epoch, from step `start` on. Earlier batches are never built.

        By default they start at step 0, or where `restore` left this epoch if it is unfinished.
        The result has a length, can be indexed, and can be iterated any number of times. Its
        `plan` is the one to give `gp.collect`.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
        >>> batches = gp.Loader(data, gp.Budget(3, nodes=5, edges=0)).epoch(0)
        >>> len(batches), [int(batch.num_real) for batch in batches]
        (2, [2, 1])
        """
        return self._epoch(as_count(epoch, "epoch"), start, "named")

    def _epoch(self, epoch: int, start: int | None, how: How) -> Epoch:
        return Epoch(
            epoch,
            self._checked_start(epoch, start),
            plan=self._plan_to_run(epoch),
            delivery=self._delivery,
            cursor=self._cursor,
            history=self._history,
            how=how,
            remake=self.epoch,
        )

    def _plan_to_run(self, epoch: int) -> Plan:
        """`predict` drops no graph, and a saved run must resume, so neither meets this check."""
        if self._first_plan is not None:
            check_not_emptied(self._first_plan)
            if len(self._first_plan.budgets) > 1 and len(self._first_plan.dropped):
                whole = self._source.plan(0, self._options._replace(drop_remainder=False))
                check_no_bucket_dropped(self._first_plan, whole)
            self._first_plan = None
        return self._plan(epoch)

    def _checked_start(self, epoch: int, start: int | None) -> int:
        start = self._cursor.first_step(epoch) if start is None else as_count(start, "start")
        if start > (steps := len(self._plan(epoch))):
            raise ValueError(f"cannot start at step {start}: epoch {epoch} has {steps} steps")
        return start

    def __iter__(self) -> Iterator[Graph]:
        return iter(self._epoch(*self._cursor.start_loop(), "loop"))

    def __len__(self) -> int:
        """Return the number of steps that the next `for` loop will take."""
        epoch, start = self._cursor.next_loop
        return len(self._plan(epoch)) - start

    def example(self) -> Graph:
        """Return the first batch of epoch 0, for example to initialise a model.

        The loader's position does not change.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
        >>> gp.Loader(data, gp.Budget(3, nodes=5, edges=0)).example().n_node.tolist()
        [3, 2, 0]
        """
        plan = self._plan(0)
        if not len(plan):
            raise ValueError(
                f"there is no batch to show, because epoch 0 is empty: {plan}; "
                "gp.empty_batch makes one that is all padding"
            )
        return self._delivery.batch(plan, 0)

    def predict(
        self, fn: Callable[[Graph], PyTree], names: PyTree = None, *, missing: Any = None
    ) -> PyTree:
        """Run `fn` over every graph once, and return its outputs in dataset order.

        The outputs are NumPy arrays, without the padding. This ignores `seed`, `weights`,
        `epoch_size` and `drop_remainder`, and the loader's position does not change. A sampler's
        batches are halved where they would not fit, so that no sample is thinned.

        Args:
            fn: A function of one batch. It is not compiled here, so wrap it in `jax.jit` first.
            names: The set that the outputs have one row for, like `name` in `gp.collect`. By
                default they have one row for each graph. A sampler gives a row for each seed, in
                the order of its `ids`.
            missing: The value for graphs that `skip_oversize` leaves out.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 1, 2, 4]))
        >>> gp.Loader(data, gp.Budget(3, nodes=5, edges=0), seed=0).predict(lambda g: g.n_node)
        array([3, 1, 2, 4], dtype=int32)
        """
        source = as_whole_source(self._source, self._data, "predict")
        plan = source.plan_one_pass(self._options.for_one_pass())
        if not len(plan):
            raise ValueError(f"there is no graph to predict for: {plan}")
        with contextlib.closing(self._delivery.batches(plan)) as batches:
            ordered = OrderedOutputs(plan, source.output_places(plan, names), missing)
            ordered.add(fn(batch) for batch in batches)
        return ordered.result()

    def scan(
        self,
        step: Step,
        state: PyTree,
        epoch: int,
        start: int | None = None,
        *,
        stop: int | None = None,
        donate: bool = False,
        resident: bool | None = None,
    ) -> tuple[PyTree, PyTree]:
        """Run `step` over the steps `start` to `stop` of an epoch, in a compiled loop.

        `start` has the same default as in `epoch`. As in a slice, `stop` is not included, and may
        lie past the end. Afterwards, `position()` gives the next step. `gp.scan_epoch` describes
        `step`, `state`, `donate` and `resident`.

        Returns:
            The last state, and the outputs of `step` with a leading axis of steps.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
        >>> loader = gp.Loader(data, gp.Budget(3, nodes=5, edges=0))
        >>> count, _ = loader.scan(lambda n, batch: (n + batch.num_real, None), 0, 0, stop=1)
        >>> int(count), loader.position()["step"]
        (2, 1)
        """
        epoch = as_count(epoch, "epoch")
        plan, start = self._plan_to_run(epoch), self._checked_start(epoch, start)
        self._check.before_moving()
        stop = len(plan) if stop is None else min(as_count(stop, "stop", start), len(plan))
        feeds = feeds_for(self._delivery, plan, slice(start, stop), resident, self._options)
        with self._cursor.run(epoch, start, len(plan), "named") as run:
            result = run_loops(step, state, feeds, self._sharding, donate=donate)
            self._cursor.move(run, stop)
        if stop == len(plan):
            self._history.add("named", plan.ids, plan.budgets, epoch)
        return result

    def position(self) -> dict[str, Any]:
        """Return a small JSON value that says which batch comes next, for `restore`.

        The position is just after the last batch that a `for` loop, `epoch` or `scan` handed out.

        Raises:
            ValueError: If a second pass has run inside a loop that has not gone on since, or if
                the batches were only read by their numbers, as Grain reads them.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 3]))
        >>> loader = gp.Loader(data, gp.Budget(3, nodes=5, edges=0))
        >>> first = next(iter(loader))
        >>> position = loader.position()
        >>> position["epoch"], position["step"]
        (0, 1)
        """
        return self._cursor.saved()

    def restore(self, position: Mapping[str, Any]) -> tuple[int, int]:
        """Continue from a saved `position`.

        The next `for` loop starts there, and so do `epoch` and `scan` for that epoch. A peek at
        one batch, as with `next(iter(loader))`, does not use it up.

        Returns:
            The epoch and the step.

        Raises:
            ValueError: If the sizes, the budget, the seed or an option differ from the saved ones.

        >>> data = gp.Dataset(gp.Graph.from_edges([], [], [3, 2, 4]))
        >>> budget = gp.Budget(3, nodes=5, edges=0)
        >>> loader, resumed = gp.Loader(data, budget), gp.Loader(data, budget)
        >>> first = next(iter(loader))
        >>> resumed.restore(loader.position())
        (0, 1)
        >>> [batch.n_node.tolist() for batch in resumed]
        [[4, 1, 0]]
        """
        epoch, step = self._cursor.read(position)
        self._cursor.restore(epoch, self._checked_start(epoch, step))
        self._first_plan = None
        return epoch, step

    def __getstate__(self) -> dict[str, Any]:
        """These keys are in users' pickles. Worker processes need nothing that is on a device."""
        cursor = self._cursor
        return {
            **{key: vars(self)[key] for key in _PICKLED},
            "_options": self._options.in_use(),
            "_position": cursor.position,
            "_next": cursor.next_loop,
            "_is_resuming": cursor.is_resuming,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update({key: state[key] for key in _PICKLED})
        self._options, self._first_plan = PlanOptions(**state["_options"]), None
        self._connect()
        cursor = self._cursor
        cursor.position, cursor.next_loop = state["_position"], state["_next"]
        cursor.is_resuming = state["_is_resuming"]

    def __repr__(self) -> str:
        options = ", ".join(
            f"{key}={value!r}"
            for key, value in self._options.as_json().items()
            if value is not None and value is not False
        )
        return f"Loader({self._data}, {self._budget}, {options})"
