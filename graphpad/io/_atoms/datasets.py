"""From a stream of frames of atoms to a dataset.

Only the last frame settles the schema: it may bring a new key, or the first fraction among whole
numbers. So the frames are kept until then, on disk if the dataset is to be a store.
"""

import contextlib
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator

from jax.typing import DTypeLike

from ..._core.checks.validate import validated_table
from ..._core.graphs.graph import Graph
from ..._core.tables.table import Table, rebase
from ..._data.dataset import Dataset, dataset_of_tables
from ..._data.edits.chunked import StorePath
from .._shared.files import nearest_folder
from .._shared.places import Where
from .frame import Frame
from .frame_schema import FrameSchema

_CHUNK_ATOMS = 1 << 16  # A frame counts as 16 atoms more than it has.


def graph_of_frame(frame: Frame, label: str, dtype: DTypeLike) -> Graph:
    schema = FrameSchema(lambda _: label, dtype)
    schema.note(frame)
    return schema.graph([frame], 0)


def dataset_of_frames(
    frames: Iterable[Frame],
    label: Where,
    dtype: DTypeLike,
    info: str | Iterable[str],
    path: StorePath | None,
) -> Dataset:
    """Read at least one frame, once. Messages call the frame with a number `label(number)`."""
    schema = FrameSchema(label, dtype, [info] if isinstance(info, str) else list(info))
    with _kept(_chunks(frames, schema), path) as chunks:
        texts_by_name = {name: list[str]() for name in schema.finish()}
        if texts_by_name:
            for frame in itertools.chain.from_iterable(chunks()):
                for name, texts in texts_by_name.items():
                    texts.append(frame.text_of(name))

        def tables() -> Iterator[Table]:
            first = 0
            for chunk in chunks():
                yield rebase(validated_table(schema.graph(chunk, first)), local=True)
                first += len(chunk)

        return dataset_of_tables(tables(), schema.num_frames, texts_by_name, path)


def _chunks(frames: Iterable[Frame], schema: FrameSchema) -> Iterator[list[Frame]]:
    chunk, size = [], 0
    for frame in frames:
        schema.note(frame)
        chunk.append(frame)
        size += len(frame.arrays["positions"]) + 16
        if size >= _CHUNK_ATOMS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


@contextlib.contextmanager
def _kept(
    chunks: Iterable[list[Frame]], path: StorePath | None
) -> Iterator[Callable[[], Iterable[list[Frame]]]]:
    """Read all chunks, and give a function that goes through them again."""
    if path is None:
        held = list(chunks)
        yield lambda: held
        return
    # The store's own disk is known to have room, and the system's may be in memory.
    with tempfile.TemporaryFile(dir=nearest_folder(path)) as file:
        count = 0
        for chunk in chunks:
            pickle.dump(chunk, file)
            count += 1

        def again() -> Iterator[list[Frame]]:
            file.seek(0)
            return (pickle.load(file) for _ in range(count))

        yield again
