"""``--plot``."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.cli import files

_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot(path: Path, inputs: list[Path]) -> None:
    """Refuse a plot that cannot be made, before the fit and not after it."""
    files.check_destination(path, inputs, _SUFFIXES)
    try:
        importlib.import_module("matplotlib").use("agg")
    except ImportError:
        raise ImportError("--plot needs matplotlib. Run: pip install matplotlib") from None


def write_plot(rows: Any, labels: np.ndarray, path: Path) -> None:
    """Draw the clusters into an image file."""
    figure = importlib.import_module("gpuclust.plot").clusters(rows, labels).figure
    with files.atomic(path) as scratch:
        figure.savefig(scratch, dpi=150, bbox_inches="tight")
