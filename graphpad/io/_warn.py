"""Warnings that point at the user's call, however deep in a reader they arise."""

import inspect
import warnings


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("graphpad."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
