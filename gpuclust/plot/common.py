"""The colours, axes and inputs that all plots share."""

from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from gpuclust.description import printable
from gpuclust.validation import on_host

GREY = (0.7, 0.7, 0.7, 1.0)
MARK = "#d62728"
SPECTRAL = "SpectralClustering, MDLSC or NCNNSC"

# Strong shades first, and without the map's own grey, which is kept for noise.
_PALETTE = np.array(
    [colormaps["tab20"](i) for first in (0, 1) for i in range(first, 20, 2) if i // 2 != 7]
)


def colours(labels: Any) -> np.ndarray:
    """RGBA for each label."""
    return np.where(np.less(labels, 0)[..., None], GREY, _PALETTE[labels % len(_PALETTE)])


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """``ax``, or those of a new figure."""
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def literal(text: Any) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics between dollar signs."""
    return printable(text).replace("$", r"\$")


def host(array: Any) -> np.ndarray:
    """Any array as NumPy's."""
    return np.asarray(on_host(array))


def result(model: Any, name: str, owners: str) -> Any:
    """A fitted attribute that only ``owners`` have."""
    if not hasattr(type(model), name):
        raise TypeError(f"This plot needs a fitted {owners}; got {type(model).__name__}.")
    check_is_fitted(model)
    return getattr(model, name)
