"""The estimator that the options ask for, and the metric that the columns call for."""

import argparse
import warnings
from typing import Any

import gpuclust
from gpuclust.cli.arguments import METHODS
from gpuclust.cli.columns import Feature
from gpuclust.cli.units import Units


def make_estimator(arguments: argparse.Namespace) -> Any:
    """The method's estimator, with its own default wherever the user gave nothing."""
    is_counted = arguments.clusters not in (None, "auto")
    if arguments.method == "chameleon" and not is_counted:
        raise ValueError("--method chameleon needs the number of clusters: give --clusters N.")
    if arguments.resolution and is_counted:
        warnings.warn("--resolution steers the count, which --clusters has fixed.", stacklevel=2)
    estimator = getattr(gpuclust, METHODS[arguments.method])(device=arguments.device)
    given = {
        "n_clusters": arguments.clusters,
        "resolution": arguments.resolution,
        "metric": arguments.metric,
        "noise": arguments.noise,
    }
    if arguments.noise and "noise" not in estimator.get_params():
        raise ValueError(f"--method {arguments.method} has no --noise. Give another method.")
    estimator.set_params(**{name: value for name, value in given.items() if value is not None})
    estimator.check_parameters()
    return estimator


def choose_metric(
    given: str | None, own: str, scaling: str, features: list[Feature], units: Units
) -> tuple[str, str]:
    """The metric, and why if it is not the ``given`` one or the method's ``own``.

    ``scaling`` is the metric for unlike units. ``features`` start with those of the coordinates.
    """
    if given:
        return given, ""
    if categories := [feature for feature in features if feature.kind == "category"]:
        more = f" and {len(categories) - 1} more hold" if len(categories) > 1 else " holds"
        reason = f"{categories[0].name}{more} categories"
        return "mixed", f"{reason}; --metric euclidean takes the numbers alone, as they are"
    if own == "euclidean" and units.differ:
        reason = (
            f"{features[units.widest].name} spreads {units.ratio:,.3g} times as far as the median"
        )
        return scaling, f"{reason}, so each column is scaled; --metric euclidean keeps the units"
    return own, ""
