"""The quality benchmark's further tables: stability, noise, and what each mechanism is worth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import gpuclust
from bench import peers, scores, tables, workloads
from bench.suites import MODES, SUITES, LabelledSet

_DROPPED = 0.02
_STEADY = 0.25  # the share by which a count may move
_NOTABLE = 0.02  # a change in one set's ARI
_WITH_NOISE = ("SpectralClustering", "MDLSC", "NCNNSC", "MChameleon")


def print_stability(sets: Sequence[LabelledSet], methods: Sequence[str], device: str) -> None:
    """Also the automatic count before and after dropping 2% of the rows."""
    for suite, title in SUITES.items():
        rows: list[list[object]] = []
        steady: dict[str, list[bool]] = {method: [] for method in methods}
        for given in (given for given in sets if given.suite == suite):
            X, truth = given.load()
            shuffled = np.random.default_rng(0).permutation(len(truth))
            kept = np.sort(shuffled[round(_DROPPED * len(truth)) :])
            fewer = X[kept][:, kept] if suite == "graphs" else X[kept]
            rows.append([given.name, workloads.count_classes(truth)])
            for method in methods:
                model = given.estimator(method, device, n_clusters="auto")
                counts = [model.fit(part).n_clusters_ for part in (X, fewer) if model is not None]
                rows[-1].append(" to ".join(map(str, counts)))
                steady[method] += [abs(counts[1] / counts[0] - 1) < _STEADY] if counts else []
        if rows:
            totals = [f"{sum(own)} of {len(own)}" if own else "" for own in steady.values()]
            rows.append([f"**moved by under {_STEADY:.0%}**", "", *totals])
            heading = f"{title}: the count after dropping {_DROPPED:.0%} of the rows"
            tables.print_table(heading, ["Set", "Classes", *methods], rows)


def print_noise(sets: Sequence[LabelledSet], methods: Sequence[str], device: str) -> None:
    """Also F1 for noise where the reference has some, and how much of clean blobs is noise."""
    from sklearn.datasets import make_blobs
    from sklearn.metrics import f1_score

    methods = [method for method in methods if method in _WITH_NOISE]
    rivals = [] if peers.FAST_HDBSCAN.absent() else [peers.FAST_HDBSCAN]

    def marked(X: np.ndarray) -> list[np.ndarray]:
        models = (getattr(gpuclust, method)(device=device, noise="label") for method in methods)
        found = [model.fit_predict(X) for model in models]
        return [labels < 0 for labels in found + [peers.labels_of(peer, X, 0) for peer in rivals]]

    by_set: dict[str, Any] = {}
    for given in sets:
        if given.suite == "shapes" and not workloads.stored_labels(given.path).all():
            X, truth = given.load()
            by_set[given.name] = [f1_score(truth == 0, noise) for noise in marked(X)]
    by_set |= {"**mean**": np.mean(list(by_set.values()), axis=0)} if by_set else {}
    names = [*methods, *(peer.name for peer in rivals)]
    rows = [[name, *map(tables.score, found)] for name, found in by_set.items()]
    tables.print_table("Noise, count not given: F1", ["Set", *names], rows)
    rows = []
    for columns in (2, 10, 100):
        X = make_blobs(3000, columns, centers=5, center_box=(-20, 20), random_state=0)[0]
        rows.append([str(columns), *(f"{noise.mean():.1%}" for noise in marked(X))])
    tables.print_table("Five clean blobs: rows called noise", ["Columns", *names], rows)


def print_ablation(sets: Sequence[LabelledSet], methods: Sequence[str], device: str) -> None:
    """Also the first method's ARI with each mechanism of the partitioning switched off."""
    from gpuclust.partition import settings

    variants = {"**all on**": {}, **settings.ABLATIONS}
    found: dict[str, list[np.ndarray]] = {}
    for given in sets:
        if (model := given.estimator(methods[0], device, n_clusters="auto")) is not None:
            X, truth = given.load()
            aris = []
            for changes in variants.values():
                with settings.using(**changes):
                    labels = model.fit(X).labels_for(workloads.count_classes(truth)), model.labels_
                aris.append([scores.ari(truth, own) for own in labels])
            found.setdefault(given.suite, []).append(np.array(aris))
    header, rows = ["Switched off"], [[name] for name in variants]
    for suite, by_set in found.items():
        for mode, by_variant in zip(("given", "auto"), np.transpose(by_set), strict=True):
            header.append(f"{SUITES[suite]}, {MODES[mode]}")
            rows[0].append(tables.score(by_variant[0].mean()))
            for row, change in zip(rows[1:], by_variant[1:] - by_variant[0], strict=True):
                worse, better = (change < -_NOTABLE).sum(), (change > _NOTABLE).sum()
                row.append(f"{change.mean():+.3f} ({worse} / {better})")
    title = f"{methods[0]}: change in mean ARI (sets that lose / gain over {_NOTABLE})"
    tables.print_table(title, header, rows)


TABLES = {"stability": print_stability, "noise": print_noise, "ablation": print_ablation}
