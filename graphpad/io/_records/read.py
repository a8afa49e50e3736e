"""Records in JSON Lines and Parquet files."""

import json
import re
from pathlib import Path

from ..._core.graphs.graph import Graph
from .._shared.files import COMPRESSED, MAX_UNPACKED_BYTES, Files, PathLike
from .._shared.parquet import Parquet, is_parquet
from .decoding import decode
from .json_lines import read_json_lines
from .parquet import parquet_columns, parquet_schema
from .schema import RecordSchema, declared_features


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
        columns = parquet_columns(file, str(path))
        if schema is None:
            schema = parquet_schema(file)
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
