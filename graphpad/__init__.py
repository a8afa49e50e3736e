"""Graphs of any size and schema, in batches of one fixed shape, for JAX."""

from . import _legacy, _serialization, interop, io
from ._loading.augment import add_reverse_edges, add_self_loops, add_virtual_node
from ._loading.collect import collect
from ._loading.dataset import Dataset
from ._loading.find_budget import find_buckets, find_budget
from ._loading.loader import Loader
from ._loading.plan import Plan, plan
from ._loading.scan import scan_epoch
from ._loading.stream import pack
from ._loading.take import take
from ._shaping.batching import batch, pad, unbatch, unpad
from ._shaping.blank import abstract_batch, empty_batch
from ._shaping.branches import assert_same_structure, cond, run_in_bucket, switch
from ._shaping.buckets import smallest_bucket
from ._shaping.budget import Budget
from ._shaping.conditions import BudgetError, assert_fits, check, fits
from ._shaping.dense import from_dense, to_dense
from ._shaping.masks import graph_ids, mask
from ._shaping.segments import aggregate, broadcast, masked_mean, pool, softmax
from ._shaping.select import select
from ._shaping.stacking import stack, unstack
from ._structures.coo import Coo
from ._structures.graph import Graph
from ._structures.index import Index
from ._structures.ragged import Ragged
from ._structures.ragged_coo import (
    adjacency_to_edges,
    coo_shapes,
    edges_to_adjacency,
    ragged_to_coo,
)
from ._structures.report import Condition, Report
from ._structures.sets import EdgeSet, NodeSet
from ._structures.spec import LeafSpec, Spec, conform, spec
from ._structures.validate import validate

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
    "Loader",
    "NodeSet",
    "Plan",
    "Ragged",
    "Report",
    "Spec",
    "abstract_batch",
    "add_reverse_edges",
    "add_self_loops",
    "add_virtual_node",
    "adjacency_to_edges",
    "aggregate",
    "assert_fits",
    "assert_same_structure",
    "batch",
    "broadcast",
    "check",
    "collect",
    "cond",
    "conform",
    "coo_shapes",
    "edges_to_adjacency",
    "empty_batch",
    "find_buckets",
    "find_budget",
    "fits",
    "from_dense",
    "graph_ids",
    "interop",
    "io",
    "mask",
    "masked_mean",
    "pack",
    "pad",
    "plan",
    "pool",
    "ragged_to_coo",
    "run_in_bucket",
    "scan_epoch",
    "select",
    "smallest_bucket",
    "softmax",
    "spec",
    "stack",
    "switch",
    "take",
    "to_dense",
    "unbatch",
    "unpad",
    "unstack",
    "validate",
]

_legacy.register_old_modules(__name__)
_serialization.register_for_export(__name__)
