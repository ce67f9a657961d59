"""What the command prints."""

import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpuclust import metrics
from gpuclust.cli.columns import Choice
from gpuclust.cli.files import naming

Line = tuple[str, str]
"""A heading and its text."""

_MOST_NAMES = 20
_MOST_SIZES = 200


def _joined(items: Sequence[str], most: int) -> str:
    rest = f", and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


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


def describe_fit(sizes: Sequence[int], method: str, device: str, seconds: float) -> list[Line]:
    """The clusters' sizes, in the order of their labels, and what found them."""
    return [
        ("Clusters", f"{len(sizes):,}"),
        ("Sizes", _joined([str(size) for size in sizes], _MOST_SIZES)),
        ("Method", method),
        ("Device", device),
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
