"""Which plans of some data have been used, so that `collect` can refuse a plan that was not.

Outputs do not say which batches they came from. But batches come either from graphpad, which
records each epoch that it runs, or from a user who has read `plan.ids`, which is recorded too.
"""

import contextlib
import weakref
import zlib
from collections.abc import Hashable
from typing import Literal, NamedTuple

import numpy as np

# "named" is an epoch that was run by its number or its plan, and "loop" one that a
# `for batch in loader` ran. "read" means that the user may have made the batches from `plan.ids`.
How = Literal["named", "loop", "read"]


class _PlanUse(NamedTuple):
    """One use of a plan, by the `owner` of a `History`."""

    owner: object
    how: How
    shapes: Hashable
    digest: int
    epoch: int | None


_uses_by_data = weakref.WeakKeyDictionary[object, list[_PlanUse]]()


class History:
    """The uses of all plans for `data`, as one loader or one call sees them and adds to them."""

    def __init__(self, data: object) -> None:
        self._uses, self._owner = list[_PlanUse](), object()
        with contextlib.suppress(TypeError):  # Other kinds of data may allow no weak reference.
            self._uses = _uses_by_data.setdefault(data, self._uses)

    def __len__(self) -> int:
        return len(self._uses)

    def add(self, how: How, ids: np.ndarray, budgets: Hashable, epoch: int | None) -> None:
        self._uses.append(_PlanUse(self._owner, how, (budgets, ids.shape[1:]), _digest(ids), epoch))

    def check_outputs(self, ids: np.ndarray, budgets: Hashable, made_since: int) -> None:
        """Raise if outputs must be from another plan than this one.

        `made_since` is the length of this history before the outputs were read. If an epoch has
        run since, they are an iterator over that.
        """
        shapes = budgets, ids.shape[1:]
        uses = [use for use in self._uses[made_since:] if use.shapes == shapes]
        if not _runs(uses):
            uses = self._likely([use for use in self._uses if use.shapes == shapes])
        if not _runs(uses) or _digest(ids) in {use.digest for use in uses}:
            return
        epoch = _runs(uses)[-1].epoch
        last = "another plan" if epoch is None else f"epoch {epoch} of a loader"
        raise ValueError(
            f"these outputs may be put in the wrong order: the last batches of this data came "
            f"from {last}, and this is not their plan. Use loader.predict, or loop over "
            "batches = loader.epoch(number) and pass batches.plan. Each `for batch in loader` "
            "starts a new epoch, and only the outputs of the latest one can be collected. For "
            "outputs from an earlier program, pickle their plan with them."
        )

    def _likely(self, uses: list[_PlanUse]) -> list[_PlanUse]:
        """Without a loader's earlier loops, and without all that preceded this owner's runs."""
        if any(use.owner is self._owner for use in _runs(uses)):
            uses = uses[[use.owner for use in uses].index(self._owner) :]
        last_loops = {use.owner: use for use in uses if use.how == "loop"}
        return [use for use in uses if use.how != "loop" or use is last_loops[use.owner]]


def _runs(uses: list[_PlanUse]) -> list[_PlanUse]:
    return [use for use in uses if use.how != "read"]


def _digest(ids: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(ids, np.int32).data)
