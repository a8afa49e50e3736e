"""Records in JSON Lines and Parquet files."""

import functools
import json
import re
from pathlib import Path
from typing import Any

from ..._core.graphs.graph import Graph
from .._shared.files import COMPRESSED, MAX_UNPACKED_BYTES, Files, PathLike
from .._shared.parquet import Parquet, flatten, is_parquet
from .columns import RecordColumns
from .convert import RecordSchema, declared_features
from .graph import decode
from .json_lines import read_json_lines


def read_records(
    path: PathLike,
    schema: RecordSchema | PathLike | None = None,
    *,
    max_unpacked_bytes: int = MAX_UNPACKED_BYTES,
) -> Graph:
    """Decode a JSON Lines or Parquet file of records, as `RecordSchema.decode` does.

    Args:
        path: A `.parquet` file, or JSON Lines, which may be compressed.
        schema: The schema, or its JSON file. By default that is `NAME.schema.json` beside the
            file, or else a Parquet file's own column types.
        max_unpacked_bytes: The most that the file may unpack to.

    >>> import json, pathlib, tempfile
    >>> schema = gp.io.RecordSchema()
    >>> lines = [json.dumps(schema.encode_node({"id": i, "type": 0})) for i in (20, 10)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "g.jsonl").write_text("\\n".join(lines))
    ...     graph = gp.io.read_records(pathlib.Path(folder, "g.jsonl"), schema)
    >>> graph.sets["node_0"].features["id"].tolist()
    [10, 20]
    """
    path = Path(path)
    beside = path.with_name(re.sub(rf"(?i)\.[^.]*?{COMPRESSED}$", "", path.name) + ".schema.json")
    if schema is None and beside.exists():
        schema = beside
    if is_parquet(path.name):
        file = Parquet(Files(path, max_unpacked_bytes))
        names = {name.strip().lower(): name for name in file.schema.names}
        # Nothing is unpacked until the columns are known to be those of records.
        table = functools.cache(lambda: file.read(file.schema.names))
        columns = RecordColumns(
            set(names),
            lambda name: flatten(table()[names[name]], str(path), name),
            lambda row: f"{path}, row {row + 1}",
        )
        if schema is None:
            types = {name: file.schema.field(stored).type for name, stored in names.items()}
            schema = RecordSchema.from_columns({name: _declared(t) for name, t in types.items()})
    else:
        columns = read_json_lines(Files(path, max_unpacked_bytes))
    if schema is None:
        raise FileNotFoundError(f"{beside} is missing; JSON has no dtypes, so it needs a schema")
    if not isinstance(schema, RecordSchema):
        text = Files(schema, max_unpacked_bytes).text()
        try:
            schema = RecordSchema.from_columns(json.loads(text))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{schema} is no record schema: {error}") from None
    return decode(columns, declared_features(schema))


def _declared(arrow_type: Any) -> dict[str, Any]:
    name = str(getattr(arrow_type, "value_type", arrow_type))
    floats = {"halffloat": "float16", "float": "float32", "double": "float64"}
    return {"type": floats.get(name, name), "shape": [-1]}
