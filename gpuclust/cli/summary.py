"""What the command prints."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import gpuclust
from gpuclust import metrics
from gpuclust.cli.arguments import METHODS
from gpuclust.cli.columns import Choice
from gpuclust.cli.files import naming
from gpuclust.cli.points import Points
from gpuclust.cli.table import Table, counted
from gpuclust.cli.units import sample_rows

Line = tuple[str, str]
"""A heading and its text."""

_MOST_NAMES = 20
_MOST_SIZES = 200
_MOST_DESCRIBED = 10


def _joined(items: Sequence[str], most: int) -> str:
    rest = f", and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def describe_rows(table: Table, points: Points) -> list[Line]:
    """The number of rows, and what of the file was skipped or filled in."""
    lines, skipped = [("Rows", f"{len(points.kept):,}")], list(table.notes)
    if incomplete := len(points.kept) - len(points.numbers):
        skipped.append(f"{counted(incomplete, 'incomplete row')}, given no cluster")
    if skipped:
        lines.append(("Skipped", "; ".join(skipped)))
    if (empty := np.isnan(points.numbers)).any():
        names = dict.fromkeys(points.owners[i].name for i in np.flatnonzero(empty.any(axis=0)))
        where = f"{counted(int(empty.sum()), 'empty cell')} of {_joined([*names], _MOST_NAMES)}"
        lines.append(("Filled", f"{where}, from similar rows; --skip-incomplete skips such rows"))
    return lines


def describe_columns(choice: Choice) -> list[Line]:
    """The columns that were used, and those left out with the reason."""
    lines = [("Columns", _joined([feature.name for feature in choice.features], _MOST_NAMES))]
    by_reason: dict[str, list[str]] = {}
    for name, reason in choice.left_out:
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        groups = (f"{_joined(names, _MOST_NAMES)} ({why})" for why, names in by_reason.items())
        lines.append(("Left out", "; ".join(groups)))
    if choice.notation.mark == ",":
        lines.append(("Numbers", "read with a decimal comma"))
    return lines


def describe_sizes(sizes: np.ndarray) -> list[Line]:
    """``sizes`` are those of the noise, and then of each cluster in the order of the labels."""
    noise, *clusters = sizes.tolist()
    lines = [
        ("Clusters", f"{len(clusters):,}"),
        ("Sizes", _joined([*map(str, clusters)], _MOST_SIZES)),
    ]
    return lines + [("Noise", f"{counted(noise, 'row')}, with cluster -1")] * (noise > 0)


def describe_clusters(points: Points, labels: np.ndarray) -> list[Line]:
    """What sets each of the largest clusters apart. An embedding's coordinates would not tell."""
    rows = sample_rows(len(labels), len(points.features))
    if labels.max(initial=0) < 1 or not (columns := points.by_name(rows, lists=False)):
        return []
    return [
        (f"Cluster {cluster.label}", "; ".join(trait.text for trait in cluster.traits))
        for cluster in gpuclust.describe(columns, labels[rows]).clusters
        if 0 <= cluster.label < _MOST_DESCRIBED and cluster.traits
    ]


def _advice(arguments: argparse.Namespace, levels: list[int], metric: str) -> str:
    finer = [count for count in levels if count > 1]
    tries = [
        f"--clusters {finer[0] if finer else 'N'}",
        f"--resolution {2 * (arguments.resolution or 1):g}",
        *(["--metric standardized or cosine"] if metric == "euclidean" else []),
        "--columns with only those that matter",
    ]
    return f"no clear groups were found. To divide the rows, give {'; or '.join(tries)}"


def describe_fit(
    arguments: argparse.Namespace, model: Any, metric: str, seconds: float
) -> list[Line]:
    """The other counts worth a look, and what found the clusters."""
    counts = ", ".join(map(str, model.levels_))
    lines = [("Levels", counts + " (give one as --clusters)" * (len(model.levels_) > 1))]
    if model.n_clusters_ == 1 and arguments.clusters in (None, "auto"):
        lines.append(("Try", _advice(arguments, model.levels_, metric)))
    return [
        *lines,
        ("Method", METHODS[arguments.method]),
        ("Device", model.device_),
        ("Time", f"{seconds:.2f} s to fit"),
    ]


def describe_scores(truth: np.ndarray, labels: np.ndarray) -> list[Line]:
    """The scores over the rows where ``truth``, which may be masked, is known."""
    from sklearn.metrics import adjusted_rand_score

    known = ~np.ma.getmaskarray(truth)
    if not known.any():
        return [("Scores", "none: no clustered row has a truth")]
    classes = np.unique(np.ma.compressed(truth), return_inverse=True)[1].astype(np.int32)
    scores = {
        "ARI": adjusted_rand_score,
        "ACC": metrics.accuracy,
        "NMI": metrics.nmi,
        "purity": metrics.purity,
        "Rand": metrics.rand_index,
        "pair F1": metrics.pair_f1,
    }
    # Each score sorts the labels again, with the interpreter's lock released.
    with ThreadPoolExecutor() as pool:
        values = pool.map(lambda score: score(classes, labels[known]), scores.values())
    text = ", ".join(f"{name} {value:.3f}" for name, value in zip(scores, values, strict=True))
    return [("Scores", text if known.all() else f"{text} (rows with a truth: {known.sum():,})")]


def print_summary(lines: Iterable[Line]) -> None:
    """Print aligned lines. A control character in a column's name is shown, not obeyed."""
    for heading, text in lines:
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
        encoding = sys.stdout.encoding or "utf-8"
        shown = shown.encode(encoding, "backslashreplace").decode(encoding)
        with naming("Cannot print the summary"):
            print(f"{heading:<9} {shown}", flush=True)
