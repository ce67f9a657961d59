"""The labelled sets of a folder, in three suites, and the peers' scores that lie beside them."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuclust
from bench import workloads

SUITES = {"shapes": "Shapes and tables", "embeddings": "Embeddings", "graphs": "Graphs"}
MODES = {"given": "count given", "auto": "count not given", "levels": "best level"}
HALVES = ("first", "second")

SUITE_ROWS = 25_000
"""Larger sets of shapes and tables are reported one by one, and are in no mean."""

Scores = dict[tuple[str, str, str], dict[str, float]]
"""By (mode, method, measure), then by set."""


class LabelledSet(NamedTuple):
    """A stored set. Every other one of a suite, in name order, is in the same half."""

    suite: str
    name: str
    path: Path
    half: str | None  # None for a large set

    def load(self) -> workloads.Labelled:
        """Its points or its graph, and its labels."""
        return (workloads.stored if self.suite == "shapes" else workloads.archived)(self.path)

    def estimator(self, method: str, device: str, **options: Any) -> Any:
        """One of ours with its defaults; None if it cannot take this kind of set."""
        if self.suite == "graphs":
            if method not in ("SpectralClustering", "MChameleon"):
                return None
            options["affinity"] = "precomputed"
        return getattr(gpuclust, method)(device=device, **options)


def find_sets(folder: Path) -> Iterator[LabelledSet]:
    """All sets of ``folder``, suite by suite."""
    stems = workloads.stored_sets(folder) if any(folder.glob("*/*.data.gz")) else {}
    large = [n for n, stem in stems.items() if len(workloads.stored_labels(stem)) > SUITE_ROWS]
    for suite in SUITES:
        paths = {f"{suite}/{path.stem}": path for path in sorted(folder.glob(f"{suite}/*.npz"))}
        if suite == "shapes":
            paths = {name: stem for name, stem in stems.items() if name not in large}
        for place, name in enumerate(sorted(paths)):
            yield LabelledSet(suite, name, paths[name], HALVES[place % 2])
    yield from (LabelledSet("shapes", name, stems[name], None) for name in large)


def recorded_scores(folder: Path, suite: str) -> Scores:
    """The scores in a suite's peers.csv, whose columns are PEER[_auto|_best_layer][_ari|_ami]."""
    inside = "" if suite == "shapes" else f"{suite}/"
    path = folder / inside / "peers.csv"
    found: Scores = {}
    for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
        for column, value in row.items():
            if value and column not in ("name", "n", "d", "c"):
                peer, measure = column.removesuffix("_ari"), "ARI"
                if peer.endswith("_ami"):
                    peer, measure = peer.removesuffix("_ami"), "AMI"
                mode = "auto" if peer.endswith("_auto") else "given"
                mode = "levels" if peer.endswith("_best_layer") else mode
                key = mode, f"{peer} (peers.csv)", measure
                found.setdefault(key, {})[inside + row["name"]] = float(value)
    return found


def mean_score(by_set: dict[str, float], names: list[str]) -> str:
    """The mean over ``names`` as a cell, which says so if some have no score."""
    values = [by_set[name] for name in names if name in by_set]
    partial = f" ({len(values)} sets)" if len(values) < len(names) else ""
    return f"{np.mean(values):.3f}{partial}" if values else ""
