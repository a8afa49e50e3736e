"""Datasets end to end, where some may lack a feature or a name in `info`."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._core.arrays import Array, PyTree, read_only
from ..._core.checks.spec import binding_spec, difference, merge_leaves, table_spec
from ..._core.features.trees import Path
from ..._core.graphs.schema import GLOBALS, schema_of_skeleton
from ..._core.tables.columns import GraphColumns
from ..._core.tables.join import blank_table, retype_empty_columns
from ..._core.tables.regroup import features_in, with_features_in
from ..._core.tables.table import Table, total_rows_by_axis
from ..._padding.fill import cast
from ..contents import DatasetContents
from ..metadata.info import Vector, checked_vector, concatenate_vectors
from ..metadata.metadata import Metadata
from ..metadata.row_splits import refuse_row_splits
from ..metadata.text import Text
from ..searched import counted, geometry_of, joined_search
from ..store.checks import checked_chunks
from .chunked import CHUNK_SIZE, StorePath, keep_tables


def concatenated(
    pieces: Sequence[DatasetContents], missing: Any, path: StorePath | None, progress: bool | None
) -> DatasetContents:
    columns = [piece.columns.on_host() for piece in pieces]
    tables, lengths = _concatenated_tables(columns, missing), list(map(len, columns))
    metadata = _concatenated_metadata([piece.metadata for piece in pieces], lengths, missing)
    if search := metadata.search:
        geometries = [geometry_of(piece.table, search.names).keys() for piece in columns]
        if any(labels != geometries[0] for labels in geometries):  # `missing` makes some up.
            tables = counted(tables, search)
    return keep_tables(tables, sum(lengths), metadata, path, progress)


def _concatenated_tables(pieces: Sequence[GraphColumns], missing: Any) -> Iterator[Table]:
    """All chunks, with every feature that any dataset has. A fault raises before the first."""
    tables = [piece.table for piece in pieces]
    blank = _blank_union(tables)
    fills = [_fills(table, i, blank, missing) for i, table in enumerate(tables)]
    return (
        _completed(table, blank, own)
        for piece, own in zip(pieces, fills, strict=True)
        for _, table in checked_chunks(piece, CHUNK_SIZE)
    )


def _blank_union(tables: Sequence[Table]) -> Table:
    """A table of no graphs that has every feature of every table."""
    schemas = [table.schema for table in tables]
    skeleton = schemas[0].skeleton
    for name in (*schemas[0].sets, GLOBALS):
        trees = [features_in(s.skeleton, name) for s in schemas if name in (*s.sets, GLOBALS)]
        skeleton = with_features_in(skeleton, name, functools.reduce(_union, trees))
    schema = schema_of_skeleton(skeleton)
    labels = {field.label for field in schema.fields}
    for i, own in enumerate(schemas):
        has_a_place = labels.issuperset(field.label for field in own.fields)
        if (own.sets, own.edge_sets) != (schema.sets, schema.edge_sets) or not has_a_place:
            specs = table_spec(tables[0]), table_spec(tables[i])
            raise ValueError(difference(*specs, "dataset 0", f"dataset {i}"))
    common = merge_leaves(schema, map(binding_spec, tables))
    return blank_table(common, tables)


def _union(a: PyTree, b: PyTree) -> PyTree:
    """A tree with the keys of both. Where they cannot be merged, it follows the first."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a | {key: _union(a.get(key), tree) for key, tree in b.items()}
    return b if a is None else a


def _fills(table: Table, position: int, blank: Table, missing: Any) -> dict[int, Array]:
    """By the number of its column, the value of each dense feature that `table` has to make up."""
    labels, rows = {field.label for field in table.schema.fields}, total_rows_by_axis(table)
    fills = {}
    for field in blank.schema.fields:
        if field.label in labels or not rows[field.owner]:
            continue
        lacks = f'dataset {position} lacks "{field.label}", which'
        if field.kind == "index":
            raise ValueError(f"{lacks} is an Index and can have no missing value")
        at, path = field.columns[-1], (field.owner, *(field.path or ()))
        value, remedy = _missing_value(missing, path), _how_to_give(path)
        if value is None:
            raise ValueError(f"{lacks} another dataset has as {blank.columns[at].dtype}; {remedy}")
        if field.kind == "dense":
            try:
                fills[at] = cast(value, blank.columns[at], field.label)
            except ValueError as error:
                raise ValueError(f"{lacks} another dataset has, and {error}; {remedy}") from None
    return fills


def _missing_value(missing: Any, path: Path) -> Any:
    """The entry of nested dicts at `path`. What is no dict serves for all that lies below it."""
    for key in path:
        if isinstance(missing, Mapping):
            missing = missing.get(key)
    return missing


def _how_to_give(path: Path) -> str:
    example = "".join(f"{{{key!r}: " for key in path) + "..." + "}" * len(path)
    return f"pass missing= with one value for all, or missing={example}"


def _completed(table: Table, blank: Table, fills: Mapping[int, Array]) -> Table:
    """`table` in the schema of `blank`. A ragged or sparse feature that it lacks is empty."""
    own, rows = {field.label: field for field in table.schema.fields}, total_rows_by_axis(table)
    columns = list(blank.columns)
    for field in blank.schema.fields:
        if field.label in own:
            for new, was in zip(field.columns, own[field.label].columns, strict=True):
                columns[new] = table.columns[was]
        elif (at := field.columns[-1]) in fills:
            columns[at] = np.broadcast_to(fills[at], (rows[field.owner], *fills[at].shape))
    no_rows = np.zeros(table.num_graphs, np.int32)
    sizes = {axis: table.sizes.get(axis, no_rows) for axis in blank.schema.axes}
    return retype_empty_columns(blank._replace(sizes=sizes, columns=columns), blank)


def _concatenated_metadata(
    pieces: Sequence[Metadata], lengths: Sequence[int], missing: Any
) -> Metadata:
    row_splits = {name: split for piece in pieces for name, split in piece.row_splits.items()}
    if sum(lengths) > 1:
        refuse_row_splits(row_splits, "the result of concat")
    numbers = dict[str, list[np.ndarray]]()
    for piece, first in zip(pieces, itertools.accumulate(lengths, initial=0), strict=False):
        for name, ids in piece.splits.items():
            numbers.setdefault(name, []).append(np.asarray(ids) + first)
    splits: dict[str, Array] = {
        name: read_only(np.concatenate(ids)) for name, ids in numbers.items()
    }
    names = dict.fromkeys(name for piece in pieces for name in piece.info)
    info = {name: _joined_info(name, pieces, lengths, missing) for name in names}
    sources = [piece.source_ids_of(count) for piece, count in zip(pieces, lengths, strict=True)]
    source_ids = read_only(np.concatenate(sources))
    search = joined_search([piece.search for piece in pieces])
    return Metadata(splits, info, _joined_attrs(pieces), source_ids, row_splits, search)


def _joined_info(
    name: str, pieces: Sequence[Metadata], lengths: Sequence[int], missing: Any
) -> Vector:
    present = [piece.info[name] for piece in pieces if name in piece.info]
    value = _missing_value(missing, ("info", name))
    if value is not None and not isinstance(value, str):
        value = "" if any(isinstance(vector, Text) for vector in present) else value
    vectors = []
    for position, (piece, count) in enumerate(zip(pieces, lengths, strict=True)):
        if count == 0:
            continue
        if name in piece.info:
            vectors.append(piece.info[name])
        elif value is None:
            raise ValueError(
                f"dataset {position} lacks info[{name!r}], which another dataset has; "
                + _how_to_give(("info", name))
            )
        else:
            vectors.append(checked_vector(np.full(count, value), name, count))
    return concatenate_vectors(vectors or present[:1], name)


def _joined_attrs(pieces: Sequence[Metadata]) -> str:
    joined = dict[str, Any]()
    for position, piece in enumerate(pieces):
        for name, value in json.loads(piece.attrs).items():
            if joined.setdefault(name, value) != value:
                raise ValueError(
                    f"attrs[{name!r}] is {value!r} in dataset {position}, and {joined[name]!r} in "
                    "an earlier one; make them agree with replace(attrs=...), or keep it in info"
                )
    return json.dumps(joined)
