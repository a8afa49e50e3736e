"""The two samplers that users see."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from .._core.arrays import INT32_MAX, ArrayLike, PyTree, as_count
from .._core.frozen import Public
from .._core.graphs.graph import Graph
from .._core.tables.table import total_rows_by_axis
from .._data.dataset import Dataset
from .._padding.budget import Budget
from .inputs.arguments import (
    EdgeSetNames,
    Fanouts,
    as_links,
    check_node_set,
    check_receives_edges,
    check_schema,
    checked_fanouts,
    checked_pairs,
    checked_reverse,
    checked_rows,
    rows_of_split,
)
from .inputs.columns import FeatureNames
from .inputs.one_graph import as_one_graph, end_sets, table_of
from .inputs.request import Request
from .links.held_out import HeldOut, has_rows, links_of_all_parts
from .links.mirrors import sets_to_hide_in
from .links.negatives import checked_negatives
from .preparing.blank import brought_by_links, checked_features
from .preparing.derived import Derived
from .preparing.prepare import prepare
from .preparing.times import TimeOptions, with_times
from .preparing.weights import checked_weights
from .recipe import Sampling
from .sizing.budgets import measured_budget, worst_case_budget

_SHOWN = "batch_size", "negatives", "reverse", "disjoint", "time", "inclusive", "latest", "weight"


class Sampler(metaclass=Public):
    """What the samplers have in common."""

    def _prepare(self, data: Dataset, request: Request, derived: Derived) -> None:
        if request.batch_size * (1 + request.negatives) >= INT32_MAX:
            raise ValueError(f"a batch holds fewer than {INT32_MAX} seeds; lower batch_size")
        self._data, self._request, self._derived = data, request, derived
        self._sampling = prepare(table_of(data), request, derived)

    def budget(self, quantile: float | None = None, *, trials: int | None = None) -> Budget:
        """Return a budget for this sampler's batches. By default, it holds any sample whole.

        It also has `hops`, which are the sizes that `gp.layers` trims a batch to. Measured `hops`
        are a little above the largest that any trial had. A loader enlarges any that would not hold
        a batch's seeds, or one seed's sample. With no `hops`, the layers have room for the worst
        case. A `Budget` of your own needs a size for `"seeds"`, room for one more graph than a
        batch has real graphs, and no `min_per_graph`.

        Args:
            quantile: If given, a smaller budget is measured, which holds about this share of the
                samples of shuffled seeds. The other samples lose edges, and are marked as
                `"thinned"`. `Loader.predict` takes smaller batches instead.
            trials: How many samples to measure. By default it is `2 / (1 - quantile)`, but at least
                50 and at most 1,000. The same samples are drawn on every call, so the budget is the
                same too.

        >>> ring = gp.Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], 4)
        >>> gp.NodeSampler(ring, [0, 1, 2], [5, 5], batch_size=1).budget()
        Budget(graphs=2, sets={'edges': 2, 'nodes': 4, 'seeds': 1},
               hops={'edges': (0, 1), 'nodes': (1, 2)})
        """
        if quantile is None and trials is not None:
            raise ValueError("trials are for a measured budget; pass a quantile too, such as 0.99")
        if quantile is None:
            return worst_case_budget(self._sampling.recipe, self._sampling.indexes)
        if not 0 < quantile <= 1:
            raise ValueError(f"quantile must be above 0 and at most 1, got {quantile}")
        trials = None if trials is None else as_count(trials, "trials", 1)
        sampling = self._for_trials()
        return measured_budget(sampling.recipe, sampling.indexes, quantile, trials)

    def _for_trials(self) -> Sampling:
        """Saved positions name a budget, so it follows from what is in their fingerprint alone."""
        request = self._request
        named = tuple(own for own in request.hidden_in if own in request.named_sets)
        if named == request.hidden_in and request.held_out is None:
            return self._sampling
        plain = request._replace(hidden_in=named, held_out=None)
        return prepare(table_of(self._data), plain, Derived())

    def __len__(self) -> int:
        """Return the number of seeds that were given, which does not count negatives."""
        return len(self._request.ids)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a sampler gives its batches through a loader: "
            "for batch in gp.Loader(sampler, sampler.budget(), seed=0)"
        )

    def __getstate__(self) -> dict[str, Any]:
        """These keys are in users' pickles."""
        request = self._request._asdict()
        return {"data": self._data, "request": request, "derived": self._derived.state()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._prepare(state["data"], Request(**state["request"]), Derived(state["derived"]))

    def __repr__(self) -> str:
        request = self._request
        lists = {tuple(fanouts) for fanouts in request.fanouts.values()}
        fanouts = list(lists.pop()) if len(lists) == 1 else request.fanouts
        words = [f"{len(self)} seeds in {request.name!r}", f"{fanouts=}"]
        for key in _SHOWN:
            if value := getattr(request, key):
                words.append(f"{key}={value!r}")
        if not request.hide:
            words.append("hide=False")
        return f"{type(self).__name__}({', '.join(words)})"


class NodeSampler(Sampler):
    """A `NodeSampler` gives a `Loader` batches of nodes of one large graph, with their neighbours.

    The chosen nodes are called seeds. A batch has the graph's sets, with the sampled rows, and the
    node set `"seeds"`. Each seed has three features. `"node"` is an `Index` to its row in the
    batch, and `"id"` is its row in the large graph. `"thinned"` is true if its sample lost edges in
    order to fit the budget.

    Args:
        graph: One graph, or a `Dataset` of one graph, which may be an opened store.
        ids: The seeds, as row numbers in the set `name`, a mask of bools, the name of a split of
            the dataset's nodes, or `None` for all rows.
        fanouts: For each hop from the seeds outwards, the most edges that each new node draws from
            those that it receives. -1 takes all of them. Give one list, or a dict with a list for
            each edge set.
        batch_size: The number of seeds in a batch, or in a shard.
        name: The name of the node set that the seeds are in.
        disjoint: If true, each seed gets a graph of its own. By default the seeds share one graph,
            in which no node repeats.
        features: A dict with a row for each of `ids`. They become features of `"seeds"`.
        time: The name of the feature that says when each edge or node came to be, or a dict with a
            name for each set. Sets without it are timeless. Each seed then gets a graph of its own,
            in which everything that is drawn is earlier than the seed. The float32 feature `"age"`
            stands in place of the time. It is the seed's time less the row's, in seconds for dates.
        seed_times: A time for each of `ids`, or one for all. By default a seed has its own.
        inclusive: If true, what has exactly the seed's time is drawn too.
        window: If given, nothing is drawn that is more than this much earlier than the seed.
        latest: If true, each node takes its newest edges, and not random ones. An edge counts from
            its own time or its sender's, whichever is later, and of equal times the highest sender
            comes first. Timeless edges from timeless nodes are still drawn at random.
        weight: The name of a feature of edges, or a dict with a name for each set. Edges are drawn
            in proportion to it, without replacement, and never if it is 0.

    >>> path = gp.Graph.from_edges([0, 1], [1, 2], 3, nodes=[10, 11, 12])
    >>> sampler = gp.NodeSampler(path, [2], fanouts=[1], batch_size=1)
    >>> gp.unpad(gp.Loader(sampler, sampler.budget()).example()).nodes
    array([12, 11])
    """

    def __init__(
        self,
        graph: Graph | Dataset,
        ids: ArrayLike | range | str | None,
        fanouts: Fanouts,
        batch_size: int,
        *,
        name: str = "nodes",
        disjoint: bool = False,
        features: Mapping[str, PyTree] | None = None,
        time: FeatureNames = None,
        seed_times: ArrayLike | None = None,
        inclusive: bool = False,
        window: float | np.timedelta64 | None = None,
        latest: bool = False,
        weight: FeatureNames = None,
    ) -> None:
        data = as_one_graph(graph, "NodeSampler")
        table = table_of(data)
        check_schema(table.schema)
        if isinstance(ids, str):
            rows = rows_of_split(data, ids, name)
        else:
            check_node_set(table.schema, name)
            rows = checked_rows(ids, name, total_rows_by_axis(table)[name])
        request = Request(
            ids=rows,
            fanouts=checked_fanouts(fanouts, table.schema.edge_sets),
            batch_size=as_count(batch_size, "batch_size", 1),
            name=name,
            disjoint=bool(disjoint),
            features=checked_features(features, len(rows), is_links=False),
            weight=checked_weights(table, weight),
        )
        check_receives_edges(table.schema, name, request.fanouts)
        options = TimeOptions(time, seed_times, bool(inclusive), window, bool(latest))
        request = with_times(table, request, options, None, None)
        self._prepare(data, request, Derived())


class LinkSampler(Sampler):
    """A `LinkSampler` gives a `Loader` batches of links of one large graph, for link prediction.

    A batch has the graph's sets, with the sampled neighbourhoods, and the edge set `"seeds"`. In
    that set, each link is followed by its negatives, which are pairs of nodes that are not linked.
    Each seed has three features. `"label"` is false for a negative, and `"id"` is the link's
    number, or -1 for a negative. `"thinned"` is true if its sample lost edges in order to fit the
    budget. The links, their parallel copies and their reverses are never drawn into their own
    sample, from the set `name` or from any set that mirrors or copies it.

    Args:
        graph: One graph, or a `Dataset` of one graph, which may be an opened store.
        ids: The links, as row numbers in the edge set `name`, a mask, or `None` for all edges. They
            may also be `[links, 2]` pairs of a sender and a receiver, which need not be edges.
            `"id"` is then the pair's number. A tuple of two arrays is read as the pairs' senders
            and their receivers. Given a part from `gp.split_edges`, the sampler draws no negative
            from any of its parts.
        fanouts: The most edges that each node draws at each hop, as in `gp.NodeSampler`.
        batch_size: The number of given links in a batch, or in a shard. Negatives do not count.
        name: The name of the edge set that the links are in.
        negatives: How many negatives to draw for each link. They have the link's sender, and
            distinct receivers that the sender has no link to. If there are too few such nodes, the
            link has fewer negatives. A `[links, k]` array fixes their receivers, with -1 for none.
        reverse: Further edge sets to hide the links in, as a name, several, or `()` for none. It is
            needed only if a set has far more of the links than chance would give it, and yet is no
            mirror or copy of `name`.
        hide: If false, nothing is hidden, which suits scoring candidates. Otherwise the links are
            hidden. If only some of the given pairs are edges, you must say which you want.
        disjoint: If true, each seed gets a graph of its own. By default the seeds share one graph,
            in which no node repeats.
        features: As in `gp.NodeSampler`. A negative has its link's. A link that is given by its row
            or in a held-out part also brings its dense edge features.
        time: As in `gp.NodeSampler`. Earlier links between a seed's two nodes are then history, and
            are not hidden. A negative has its link's time. Its receiver exists by then, and is not
            linked to the sender at that time.
        seed_times: As in `gp.NodeSampler`. A link with no time has that of its later end.
        inclusive: As in `gp.NodeSampler`. The link itself is still hidden.
        window: As in `gp.NodeSampler`.
        latest: As in `gp.NodeSampler`.
        weight: As in `gp.NodeSampler`.

    >>> path = gp.Graph.from_edges([0, 1], [1, 2], 3, nodes=[10, 11, 12])
    >>> sampler = gp.LinkSampler(path, [0], fanouts=[1], batch_size=1)
    >>> batch = gp.Loader(sampler, sampler.budget()).example()
    >>> gp.gather(batch, "seeds", batch.nodes, at="receivers")
    array([11, 12])
    >>> batch.sets["seeds"].features["label"]
    array([ True, False])
    """

    def __init__(
        self,
        graph: Graph | Dataset,
        ids: ArrayLike | range | None,
        fanouts: Fanouts,
        batch_size: int,
        *,
        name: str = "edges",
        negatives: int | ArrayLike = 1,
        reverse: EdgeSetNames = None,
        hide: bool | None = None,
        disjoint: bool = False,
        features: Mapping[str, PyTree] | None = None,
        time: FeatureNames = None,
        seed_times: ArrayLike | None = None,
        inclusive: bool = False,
        window: float | np.timedelta64 | None = None,
        latest: bool = False,
        weight: FeatureNames = None,
    ) -> None:
        data = as_one_graph(graph, "LinkSampler")
        table = table_of(data)
        check_schema(table.schema)
        named = checked_reverse(table.schema, name, reverse)
        if not (hide is None or isinstance(hide, (bool, np.bool_))):
            raise TypeError(f"hide must be True, False or None, got {hide!r}; reverse= takes names")
        num_rows, ends = total_rows_by_axis(table), end_sets(table.schema, name)
        given = as_links(ids)
        if given is not None and given.ndim == 2:
            links = checked_pairs(given, ends, num_rows)
        else:
            links = checked_rows(given, name, num_rows[name])
        most, fixed = checked_negatives(negatives, len(links), ends[1], num_rows[ends[1]])
        request = Request(
            ids=links,
            fanouts=checked_fanouts(fanouts, table.schema.edge_sets),
            batch_size=as_count(batch_size, "batch_size", 1),
            name=name,
            disjoint=bool(disjoint),
            negatives=most,
            reverse=named,
            hide=hide is None or bool(hide),
            features=checked_features(features, len(links), is_links=True),
            fixed=fixed,
            weight=checked_weights(table, weight),
        )
        of_part = ids.features if has_rows(ids) else None
        of_split = None
        if isinstance(ids, HeldOut) and most and fixed is None:
            held_out, of_split = links_of_all_parts(ids, ends, num_rows)
            request = request._replace(held_out=held_out)
        options = TimeOptions(time, seed_times, bool(inclusive), window, bool(latest))
        request = with_times(table, request, options, of_part, of_split)
        brought = brought_by_links(of_part, request.time.get(name))
        request = request._replace(features={**brought, **request.features})
        if request.hide:
            found = sets_to_hide_in(
                table, request, needs_reverse=reverse is None, needs_hide=hide is None
            )
            request = request._replace(hidden_in=found)
        self._prepare(data, request, Derived())


def sampling_of(sampler: Sampler) -> Sampling:
    return sampler._sampling
