import pytest

import graphpad as gp

from helpers import write_files


@pytest.fixture(params=[7, None], ids=["tiny blocks", "one block"])
def read_text(request, tmp_path, monkeypatch):
    """Reads tables from their text. Where the blocks of a file end must make no difference."""
    if request.param:
        monkeypatch.setattr("graphpad.io._shared.files.BLOCK", request.param)

    def read(nodes, edges=None, graphs=None, **options):
        texts = {"nodes": nodes, "edges": edges, "graphs": graphs}
        write_files(tmp_path, {f"{name}.csv": text for name, text in texts.items()})
        paths = {name: tmp_path / f"{name}.csv" for name, t in texts.items() if t is not None}
        return gp.io.read_tables(**paths, **options)

    return read
