"""Progress bars, by way of tqdm if it is there."""

import importlib.util
import sys
from typing import Any

from ._extras import require


class _NoBar:
    def update(self, count: int) -> None:
        pass

    def close(self) -> None:
        pass


def progress_bar(total: int | None, unit: str, show: bool | None) -> Any:
    """A bar with `update` and `close`. `show=None` shows one on a terminal, if tqdm is there."""
    if show is None:
        show = bool(sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm"))
    return require("tqdm", "progress").tqdm(total=total, unit=f" {unit}") if show else _NoBar()
