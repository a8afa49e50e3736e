"""The arguments of `plan` that hold for every epoch, and the graphs that they choose."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import INT32_MAX, ArrayLike, as_count, describe
from .order import Packing, resolve_packing

# These appear in a position only when they are used, so that other positions keep their form.
OPTIONAL_OPTIONS = ("weights", "epoch_size")


class PlanOptions(NamedTuple):
    """Positions and pickles store the options by these names."""

    seed: int | None = None
    shards: int | None = None
    packing: Packing = "arrival"
    skip_oversize: bool = False
    drop_remainder: bool = False
    weights: np.ndarray | None = None
    epoch_size: int | None = None

    @classmethod
    def checked(
        cls,
        *,
        seed: int | None,
        shards: int | None,
        packing: Packing | None,
        skip_oversize: bool,
        drop_remainder: bool,
        weights: ArrayLike | None,
        epoch_size: int | None,
    ) -> "PlanOptions":
        if shards is None and drop_remainder:
            raise ValueError(
                "drop_remainder drops an incomplete group of shards, so it needs shards"
            )
        if weights is not None and seed is None:
            raise ValueError("weights draw graphs at random, so they need a seed; pass seed=0")
        if epoch_size is not None:
            epoch_size = as_count(epoch_size, "epoch_size", 1)
            if epoch_size > INT32_MAX:
                raise ValueError(f"epoch_size must be at most {INT32_MAX}, got {epoch_size}")
        return cls(
            seed=None if seed is None else as_count(seed, "seed"),
            shards=None if shards is None else as_count(shards, "shards", 1),
            packing=resolve_packing(seed, packing),
            skip_oversize=bool(skip_oversize),
            drop_remainder=bool(drop_remainder),
            weights=None if weights is None else _checked_weights(weights),
            epoch_size=epoch_size,
        )

    @property
    def draws_graphs(self) -> bool:
        """Whether an epoch is a sample of the graphs, and not each of them once."""
        return self.weights is not None or self.epoch_size is not None

    def for_one_pass(self) -> "PlanOptions":
        """The options under which every graph comes once, in the same batches each time."""
        packing: Packing = "thorough" if self.packing == "thorough" else "arrival"
        return PlanOptions(shards=self.shards, packing=packing, skip_oversize=self.skip_oversize)

    def in_use(self) -> dict[str, Any]:
        """The options by name, without the `OPTIONAL_OPTIONS` that are not given."""
        return {
            name: value
            for name, value in self._asdict().items()
            if value is not None or name not in OPTIONAL_OPTIONS
        }

    def as_json(self) -> dict[str, Any]:
        """`in_use`, with a digest in place of the weights."""
        if self.weights is None:
            return self.in_use()
        digest = hashlib.sha256(self.weights.astype("<f8").tobytes()).hexdigest()
        return self.in_use() | {"weights": f"{len(self.weights)} numbers, {digest[:16]}"}


def _checked_weights(weights: ArrayLike) -> np.ndarray:
    """A float64 copy, so that later changes to the caller's array move no plan."""
    given = np.asarray(weights)
    if given.ndim != 1 or not np.can_cast(given.dtype, np.float64, "same_kind"):
        raise TypeError(f"weights must be a vector of numbers, got {describe(given)}")
    array = given.astype(np.float64)
    bad = np.flatnonzero(~(np.isfinite(array) & (array >= 0)))
    if bad.size:
        raise ValueError(
            f"graph {bad[0]} has the weight {array[bad[0]]}, and weights must be finite and not "
            "negative; use 0 to leave a graph out"
        )
    return array


def draw_graphs(
    admitted: np.ndarray, options: PlanOptions, rng: np.random.RandomState, *, noun: str = "graph"
) -> np.ndarray:
    """The numbers of an epoch's graphs, in ascending order, from among the `admitted` ones.

    Saved positions resume into these draws, so they may never change. Messages call a graph `noun`.
    """
    candidates = admitted.nonzero()[0].astype(np.int32)
    if not options.draws_graphs:
        return candidates
    count = len(admitted) if options.epoch_size is None else options.epoch_size
    if options.weights is not None:
        return _draw_by_weight(admitted, options.weights, count, rng, noun)
    if count > len(candidates):
        raise ValueError(
            f"epoch_size is {count}, and there are only {len(candidates)} {noun}s to take; "
            "lower it, or pass weights= to draw with replacement"
        )
    if options.seed is not None:
        rng.shuffle(candidates)
    return np.sort(candidates[:count])


def _draw_by_weight(
    admitted: np.ndarray, weights: np.ndarray, count: int, rng: np.random.RandomState, noun: str
) -> np.ndarray:
    if len(weights) != len(admitted):
        raise ValueError(
            f"there are {len(weights)} weights and {len(admitted)} {noun}s; "
            f"give one for each {noun}"
        )
    candidates = (admitted & (weights > 0)).nonzero()[0].astype(np.int32)
    if not candidates.size:
        raise ValueError(f"no {noun} that fits has a weight above 0, so none can be drawn")
    chances = weights[candidates]
    ends = (chances / chances.max()).cumsum()  # Scaled first, so that the sum stays finite.
    points = np.sort(rng.random_sample(count)) * ends[-1]
    return candidates[ends[:-1].searchsorted(points, side="right")]
