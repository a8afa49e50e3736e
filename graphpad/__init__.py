"""Graphs of any size and schema, in batches of one fixed shape, for JAX."""

from . import _legacy, _public_paths, _serialization, interop, io
from ._core.coo import Coo
from ._core.graph import Graph
from ._core.index import Index
from ._core.overflow import BudgetError
from ._core.ragged import Ragged
from ._core.ragged_coo import (
    adjacency_to_edges,
    coo_shapes,
    edges_to_adjacency,
    ragged_to_coo,
)
from ._core.report import Condition, Report
from ._core.sets import EdgeSet, NodeSet
from ._core.spec import LeafSpec, Spec, conform, spec
from ._core.stacking import stack, unstack
from ._core.validate import validate
from ._data.dataset import Dataset
from ._data.transforms import (
    add_reverse_edges,
    add_self_loops,
    add_virtual_node,
    coalesce,
    select,
    sort_edges,
    unzip,
)
from ._geometry.forces import with_forces
from ._geometry.neighbours import knn_graph, radius_graph
from ._geometry.reverses import add_reverse_index
from ._geometry.triplets import add_triplets
from ._geometry.vectors import edge_vectors
from ._geometry.verlet import VerletList
from ._loading.collect import collect
from ._loading.loader import Loader
from ._loading.scan import scan_epoch
from ._loading.stream import pack
from ._loading.take import take
from ._ops.branches import cond, run_in_bucket, switch
from ._ops.comparison import assert_same_structure
from ._ops.dense import from_dense, to_dense, to_dense_pairs
from ._ops.layers import layers, trim
from ._ops.masks import graph_ids, mask
from ._ops.messages.propagate import propagate
from ._ops.ranks import link_ranks
from ._ops.segments import aggregate, broadcast, gather, masked_mean, pool, softmax
from ._padding.batching import batch, pad, unbatch, unpad
from ._padding.blank import abstract_batch, empty_batch
from ._padding.buckets import bucket_of, smallest_bucket
from ._padding.budget import Budget
from ._padding.conditions import assert_fits, check, fits
from ._partition.partition import partition, unpartition
from ._planning.find_buckets import find_buckets
from ._planning.find_budget import find_budget
from ._planning.plan import Plan, plan
from ._sampling.samplers import LinkSampler, NodeSampler
from ._sampling.split import split_edges

__version__ = "0.1.0"

__all__ = [
    "Budget",
    "BudgetError",
    "Condition",
    "Coo",
    "Dataset",
    "EdgeSet",
    "Graph",
    "Index",
    "LeafSpec",
    "LinkSampler",
    "Loader",
    "NodeSampler",
    "NodeSet",
    "Plan",
    "Ragged",
    "Report",
    "Spec",
    "VerletList",
    "abstract_batch",
    "add_reverse_edges",
    "add_reverse_index",
    "add_self_loops",
    "add_triplets",
    "add_virtual_node",
    "adjacency_to_edges",
    "aggregate",
    "assert_fits",
    "assert_same_structure",
    "batch",
    "broadcast",
    "bucket_of",
    "check",
    "coalesce",
    "collect",
    "cond",
    "conform",
    "coo_shapes",
    "edge_vectors",
    "edges_to_adjacency",
    "empty_batch",
    "find_buckets",
    "find_budget",
    "fits",
    "from_dense",
    "gather",
    "graph_ids",
    "interop",
    "io",
    "knn_graph",
    "layers",
    "link_ranks",
    "mask",
    "masked_mean",
    "pack",
    "pad",
    "partition",
    "plan",
    "pool",
    "propagate",
    "radius_graph",
    "ragged_to_coo",
    "run_in_bucket",
    "scan_epoch",
    "select",
    "smallest_bucket",
    "softmax",
    "sort_edges",
    "spec",
    "split_edges",
    "stack",
    "switch",
    "take",
    "to_dense",
    "to_dense_pairs",
    "trim",
    "unbatch",
    "unpad",
    "unpartition",
    "unstack",
    "unzip",
    "validate",
    "with_forces",
]

_public_paths.use_public_paths(__name__, io.__name__, interop.__name__)
_legacy.register_old_modules(__name__)
_serialization.register_for_export(__name__)
