import pytest

from graphpad._ops.messages import compiled, host


@pytest.fixture
def small_blocks(monkeypatch):
    """Graphs of a few edges then take the way of large ones."""
    monkeypatch.setattr(compiled, "_block_for", lambda *_, **__: 16)
    monkeypatch.setattr(host, "_FEWEST_ROWS", 16)


@pytest.fixture(params=["at once", "in blocks"])
def either_way(request):
    if request.param == "in blocks":
        request.getfixturevalue("small_blocks")
