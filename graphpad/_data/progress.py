"""Progress bars, by way of tqdm if it is there."""

import importlib.util
import sys
from typing import Protocol

from .._core.extras import require


class ProgressBar(Protocol):
    def update(self, count: int, /) -> object: ...

    def close(self) -> None: ...


class _NoBar:
    def update(self, count: int) -> None:
        pass

    def close(self) -> None:
        pass


def progress_bar(total: int | None, unit: str, show: bool | None) -> ProgressBar:
    """With `show=None`, a bar is shown on a terminal, if tqdm is there.

    Unless it was asked for, a bar appears only once the work has taken a second.
    """
    delay = 0 if show else 1
    if show is None:
        show = bool(sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm"))
    if not show:
        return _NoBar()
    return require("tqdm", "progress").tqdm(total=total, unit=f" {unit}", delay=delay)
