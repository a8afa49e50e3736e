"""Finding the edge sets that hold the links of another, and would give them away."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ..._core.arrays import is_first_of_run
from ..._core.graphs.schema import Schema
from ..._core.tables.table import Table, total_rows_by_axis
from ..index import pair_keys, places_in
from ..inputs.one_graph import checked_ends, end_sets, may_hold_links
from ..inputs.request import Request

# Two sets share far more links than chance gives them if all three of these are reached.
_LEAST_ODDS = 2.5  # times the odds of chance, that a link is in the other set
_LEAST_EXCESS = 0.05  # links beyond those of chance, as a share of the smaller set
_LEAST_SURPRISE = 12  # Chance gives as many with a probability below `exp(-12)`.


class LinkKeys:
    """The links of the edge set `name`, for comparing with those of other sets.

    A link's *key* is one int64, which its parallel copies and its reverses share.
    """

    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name, self._ends = table, name, end_sets(table.schema, name)
        self._is_one_type = self._ends[0] == self._ends[1]
        self._distinct: dict[str, np.ndarray] = {}

    def keys(self, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
        if not self._is_one_type:
            return pair_keys(senders, receivers)
        return pair_keys(np.minimum(senders, receivers), np.maximum(senders, receivers))

    def keys_in(self, name: str) -> np.ndarray:
        """The key of each edge of a set, which may go the other way."""
        senders, receivers = checked_ends(self._table, name)
        if end_sets(self._table.schema, name) == self._ends:
            return self.keys(senders, receivers)
        return self.keys(receivers, senders)

    def distinct_in(self, name: str) -> np.ndarray:
        """The same keys in order, each once."""
        if name not in self._distinct:
            self._distinct[name] = _distinct(self.keys_in(name))
        return self._distinct[name]

    def holders(
        self,
        named: Sequence[str],
        sets: Iterable[str],
        given: np.ndarray | None = None,
        *,
        needs_reverse: bool,
    ) -> list[str]:
        """This edge set, the `named` ones, and those of some `sets` that mirror or copy any.

        Args:
            named: Further sets that are known to hold the links.
            sets: The sets to look at.
            given: The distinct keys of the links to predict, if those are not the set's own.
            needs_reverse: Whether to raise if another of the `sets` has many of the links.
        """
        schema, named = self._table.schema, [self._name, *named]
        others = [x for x in sets if x not in named and may_hold_links(schema, x, self._name)]
        mirrors = [x for x in others if any(self._is_mirror(x, name, given) for name in named)]
        if needs_reverse:
            self._check_unrelated([other for other in others if other not in mirrors], given)
        return list(dict.fromkeys([*named, *mirrors]))

    def _is_mirror(self, other: str, name: str, given: np.ndarray | None) -> bool:
        """Whether a set has the links of the set `name`, and at most the `given` ones besides."""
        own, theirs = self.distinct_in(name), self.distinct_in(other)
        if given is not None and len(theirs) > len(own):
            theirs = theirs[_is_in(own, theirs) | ~_is_in(given, theirs)]
        return np.array_equal(own, theirs)

    def _check_unrelated(self, others: Sequence[str], given: np.ndarray | None) -> None:
        """Raise if any of some sets has far more of the links than chance would give it.

        If only the `given` ones are to be predicted, a set that has none of those does no harm.
        """
        faults = {}
        for other in others:
            own, theirs = self.distinct_in(self._name), self.distinct_in(other)
            if given is not None and not _is_in(theirs, given).any():
                continue
            whose = {f'the {len(own)} links of "{self._name}"': own}
            if given is not None:
                whose[f"the {len(given)} given links"] = given
            for words, links in whose.items():
                shared = int(np.count_nonzero(_is_in(theirs, links)))
                if shared <= _LEAST_EXCESS * min(len(links), len(theirs)):
                    continue
                expected = self._by_chance(links, theirs, has_most=shared >= 0.9 * len(links))
                if _is_far_more(shared, expected, len(links), len(theirs)):
                    faults[other] = f"{shared} of {words}, where chance gives about {expected:.0f}"
                    break
        if faults:
            found = "; ".join(f'"{other}" has {fault}' for other, fault in faults.items())
            names = ", ".join(f'"{other}"' for other in faults)
            raise ValueError(
                f"{found}. That may give the links away. Pass "
                f"reverse={names if len(faults) == 1 else f'({names})'} to keep them from the "
                "model there too, or reverse=() if it may see them there."
            )

    def _by_chance(self, links: np.ndarray, theirs: np.ndarray, *, has_most: bool) -> float:
        """How many of some `links` a random set with the degrees of `theirs` would have.

        Busy nodes are often linked in both of two unrelated sets. That does not excuse a set which
        `has_most` of the links, so such a set is compared with a uniform one.
        """
        num_rows = total_rows_by_axis(self._table)
        senders, receivers = (num_rows[end] for end in self._ends)
        if has_most:
            pairs = senders * (senders - 1) // 2 if self._is_one_type else senders * receivers
            return len(links) * len(theirs) / max(pairs, len(theirs))
        sent = np.bincount(theirs >> 32, minlength=senders)
        received = np.bincount(theirs.astype(np.int32), minlength=receivers)
        if self._is_one_type:
            sent = received = sent + received
        chances = sent[links >> 32] / sent.sum() * received[links.astype(np.int32)]
        return float(np.minimum(chances, 1).sum())


def sets_to_hide_in(
    table: Table, request: Request, *, needs_reverse: bool, needs_hide: bool
) -> tuple[str, ...]:
    """The edge sets from which a link sampler's seeds could draw their own links.

    Args:
        table: The graph.
        request: The sampler's arguments.
        needs_reverse: Whether to raise if another set has many of the links.
        needs_hide: Whether to raise if only some of the given pairs are edges.
    """
    name, ids, links = request.name, request.ids, LinkKeys(table, request.name)
    drawn = [own for own in request.fanouts if _may_show_links(table.schema, request, own)]
    if not drawn or (ids.ndim == 1 and set(drawn) <= set(request.named_sets)):
        return tuple(drawn)

    given = _distinct(links.keys(*ids.T) if ids.ndim == 2 else links.keys_in(name)[ids])
    holders = links.holders(request.named_sets, drawn, given, needs_reverse=needs_reverse)
    found = {own: _is_in(links.distinct_in(own), given) for own in holders}
    hidden_in = tuple(own for own in drawn if own in holders and found[own].any())
    is_link = np.any(list(found.values()), axis=0)
    if needs_hide and name not in request.time and hidden_in and not is_link.all():
        _check_are_true_links(table, request, _is_in(given[is_link], links.keys(*ids.T)))
    return hidden_in


def _may_show_links(schema: Schema, request: Request, name: str) -> bool:
    # The seeds' nodes draw in the first hop alone, and only they receive the links.
    if not (any(request.fanouts[name][:1]) and may_hold_links(schema, name, request.name)):
        return False
    if name not in request.time or request.inclusive:
        return True
    return request.link_times is not None and bool((request.link_times < request.seed_times).any())


def _check_are_true_links(table: Table, request: Request, is_link: np.ndarray) -> None:
    """Raise for pairs of which only some are in the graph, since they may be candidates."""
    if request.negatives:  # True links of a directed graph may have their reverses left in it.
        edges = _distinct(pair_keys(*checked_ends(table, request.name)))
        if not _is_in(edges, pair_keys(*request.ids.T)).any():
            return
    raise ValueError(
        f"{is_link.sum()} of the {len(is_link)} given pairs are linked in the graph, such as "
        f"ids[{is_link.argmax()}], and the others are not. Pass hide=False to score them as "
        "candidates, with all of the graph in view, or hide=True to hide those links."
    )


def _is_far_more(shared: int, expected: float, count: int, other_count: int) -> bool:
    """Whether `shared` of `count` links are far more than the `expected` ones."""
    if shared - expected < _LEAST_EXCESS * min(count, other_count):
        return False
    if shared * (count - expected) < _LEAST_ODDS * expected * (count - shared):
        return False
    outcomes = (shared, expected), (count - shared, count - expected)
    surprise = sum(seen * math.log(seen / due) for seen, due in outcomes if seen)
    return surprise >= _LEAST_SURPRISE  # This is Chernoff's bound.


def _distinct(keys: np.ndarray) -> np.ndarray:
    """This sorts `keys` in place."""
    keys.sort()
    return keys[is_first_of_run(keys)]


def _is_in(distinct: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return places_in(distinct, keys) >= 0
