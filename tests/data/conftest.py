"""Settings for the tests of datasets and stores."""

import os

import pytest


@pytest.fixture(autouse=True)
def no_fsync(monkeypatch):
    """Waiting for the disk is most of the time of a small save. Only a power cut would show it."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
