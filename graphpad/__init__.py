"""Graphs of any size and schema, in batches of one fixed shape, for JAX."""

import sys as _sys

from . import interop, io
from ._core.checks.report import Condition, Report
from ._core.checks.spec import LeafSpec, Spec, conform, spec
from ._core.checks.validate import validate
from ._core.errors import BudgetError
from ._core.features.coo import Coo
from ._core.features.index import Index
from ._core.features.ragged import Ragged
from ._core.features.ragged_coo import (
    adjacency_to_edges,
    coo_shapes,
    edges_to_adjacency,
    ragged_to_coo,
)
from ._core.graphs.graph import Graph
from ._core.graphs.graph_part import GraphPart
from ._core.graphs.layer import Layer
from ._core.graphs.moving_graph import MovingGraph
from ._core.graphs.sets import EdgeSet, NodeSet
from ._core.graphs.stacking import stack, unstack
from ._data.dataset import Dataset
from ._data.edits.transforms import (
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
from ._loading.epoch import Epoch
from ._loading.loader import Loader
from ._loading.scan.loop import scan_epoch
from ._loading.streaming.pack import pack
from ._loading.take import take
from ._ops.control.branches import cond, run_in_bucket, switch
from ._ops.control.comparison import assert_same_structure
from ._ops.dense import DenseView, from_dense, to_dense, to_dense_pairs
from ._ops.layers import layers, trim
from ._ops.masks import graph_ids, mask
from ._ops.messages.propagate import propagate
from ._ops.ranks import link_ranks
from ._ops.reducing.segments import aggregate, broadcast, gather, masked_mean, pool, softmax
from ._padding.batching import batch, unbatch, unpad
from ._padding.blank import abstract_batch, empty_batch
from ._padding.buckets import bucket_of, smallest_bucket
from ._padding.budget import Budget
from ._padding.conditions import assert_fits, check, fits
from ._padding.pad import pad
from ._partition.partition import partition, unpartition
from ._planning.find_buckets import find_buckets
from ._planning.find_budget import find_budget
from ._planning.plan import Plan, plan
from ._sampling.links.held_out import HeldOut
from ._sampling.links.split import split_edges
from ._sampling.samplers import LinkSampler, NodeSampler
from ._stored import keep_stored_names as _keep_stored_names

__version__ = "0.1.0"

__all__ = [
    "Budget",
    "BudgetError",
    "Condition",
    "Coo",
    "Dataset",
    "DenseView",
    "EdgeSet",
    "Epoch",
    "Graph",
    "GraphPart",
    "HeldOut",
    "Index",
    "Layer",
    "LeafSpec",
    "LinkSampler",
    "Loader",
    "MovingGraph",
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

_keep_stored_names(_sys.modules[__name__])
