"""ARI and AMI over a folder of labelled sets: with the count, without it, and at the best level.

Shapes and tables are GROUP/NAME.data.gz with NAME.labels0.gz. embeddings/NAME.npz holds labels y
and rows as X * scale + offset, and graphs/NAME.npz holds y, edges and weights. A peers.csv beside
a suite gives the peers' scores, unless --peers runs them.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import diagnostics, machine, ours, peers, scores, tables, workloads
from bench.runner import chosen
from bench.suites import (
    HALVES,
    MODES,
    SUITE_ROWS,
    SUITES,
    LabelledSet,
    Scores,
    find_sets,
    mean_score,
    recorded_scores,
)

_SPECTRAL = peers.clusterer(
    "scikit-learn spectral",
    "sklearn.cluster:SpectralClustering",
    affinity="nearest_neighbors",
    random_state=0,
)
PEERS = {
    "shapes": {
        "given": [peers.KMEANS, peers.MIXTURE, _SPECTRAL, peers.GENIE, peers.LUMBERMARK],
        "auto": [peers.FAST_HDBSCAN, peers.PLSCAN, peers.LEIDEN],
    },
    "embeddings": {
        "given": [peers.KMEANS, peers.LEIDEN_FOR_COUNT],
        "auto": [peers.LEIDEN, peers.EVOC, peers.UMAP_HDBSCAN],
        "levels": [peers.EVOC_LAYERS],
    },
    "graphs": {"given": [peers.LEIDEN_FOR_COUNT], "auto": [peers.LEIDEN]},
}
MEASURES = {"ARI": scores.ari, "AMI": scores.ami}


def _our_labels(model: Any, X: Any, count: int, mode: str) -> Any:
    """One fit serves all modes, since ``labels_for`` gives a fresh fit's labels."""
    if not hasattr(model, "labels_"):
        model.fit(X)
    if mode == "levels":
        return [model.labels_for(level) for level in model.levels_]
    return model.labels_ if mode == "auto" or model.n_clusters == count else model.labels_for(count)


def _runs(
    options: argparse.Namespace, given: LabelledSet, X: Any, count: int, notes: dict[str, str]
) -> Iterator[tuple[str, str, Any]]:
    """Each mode and method, with a call that gives its labels, or those of several levels."""
    asked = count if options.count == ["given"] else "auto"
    for method in options.methods:
        if (model := given.estimator(method, options.device, n_clusters=asked)) is not None:
            for mode in options.count:
                yield mode, method, partial(_our_labels, model, X, count, mode)
    for mode in options.count if options.peers and given.half else ():
        for peer in PEERS[given.suite].get(mode, ()):
            if peer.absent():
                notes[peer.name] = f"absent: no {', '.join(peer.absent())}"
            else:
                yield mode, peer.name, partial(peers.labels_of, peer, X, count)


def _score(
    options: argparse.Namespace, sets: list[LabelledSet], notes: dict[str, str]
) -> tuple[Scores, bool]:
    """The scores, and whether any of our fits failed."""
    found: Scores = {}
    failed = False
    for given in sets:
        print(given.name, file=sys.stderr, flush=True)
        X, truth = given.load()
        for mode, method, run in _runs(options, given, X, workloads.count_classes(truth), notes):
            try:
                labels = max(np.atleast_2d(run()), key=partial(scores.ari, truth))
            except Exception as error:  # One failure must not lose the other scores.
                notes[f"{method}, {mode}, {given.name}"] = f"scored 0 after {error!r}"
                labels, failed = np.zeros(len(truth)), failed or method in ours.ESTIMATORS
            for measure, score in MEASURES.items():
                found.setdefault((mode, method, measure), {})[given.name] = score(truth, labels)
    return found, failed


def _print_suite(title: str, found: Scores, sets: list[LabelledSet], modes: list[str]) -> None:
    parts = {"": [given.name for given in sets if given.half]}
    parts |= {f", {half} half": [s.name for s in sets if s.half == half] for half in HALVES}
    header = [f"{m}{part} ({len(names)})" for m in MEASURES for part, names in parts.items()]
    means = []
    for mode in modes:
        by_method = {key[1]: ari for key, ari in found.items() if key[::2] == (mode, "ARI")}
        rows = [[s.name, *(tables.score(a.get(s.name)) for a in by_method.values())] for s in sets]
        tables.print_table(f"{title}, {MODES[mode]}: ARI", ["Set", *by_method], rows)
        for method in by_method:
            by_measure = [found.get((mode, method, measure), {}) for measure in MEASURES]
            cells = [mean_score(by_set, names) for by_set in by_measure for names in parts.values()]
            means.append([MODES[mode], method, *cells])
    tables.print_table(f"{title}: means", ["Count", "Method", *header], means)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench quality", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    add("--half", choices=HALVES, help="every other set of each suite, from its first or second")
    add("--only", nargs="+", metavar="NAME", help="the sets with these names or name parts")
    add("--large", action="store_true", help=f"also the sets of more than {SUITE_ROWS:,} rows")
    add("--peers", action="store_true", help="run the peers, in place of reading peers.csv")
    add("--methods", nargs="+", choices=ours.ESTIMATORS, default=ours.ESTIMATORS)
    add("--count", nargs="*", choices=MODES, default=list(MODES), help="with none, no scores")
    for name, table in diagnostics.TABLES.items():
        add(f"--{name}", action="store_true", help=str(table.__doc__).replace("%", "%%"))
    add("--device", default="cpu")
    add("--json", type=Path, metavar="OUT")
    return parser.parse_args(argv)


def main(argv: list[str]) -> None:
    """Print each suite's tables."""
    options = _parse(argv)
    halves = [options.half] if options.half else list(HALVES)
    sets = [s for s in find_sets(options.data) if s.half in halves + [None] * options.large]
    sets = [given for given in sets if given.suite in options.suites]
    if not sets:
        raise SystemExit(f"{options.data} holds no sets of {', '.join(options.suites)}.")
    names = chosen([given.name for given in sets], options.only)
    sets = [given for given in sets if given.name in names]
    saved: dict[str, dict[str, float]] = {}
    notes: dict[str, str] = {}
    failures = []
    for suite, title in SUITES.items():
        if options.count and (own := [given for given in sets if given.suite == suite]):
            found, failed = _score(options, own, notes)
            failures.append(failed)
            saved |= {", ".join([suite, *key]): by_set for key, by_set in found.items()}
            found |= {} if options.peers else recorded_scores(options.data, suite)
            _print_suite(title, found, own, options.count)
    for name, print_table in diagnostics.TABLES.items():
        if getattr(options, name):
            print_table(sets, options.methods, options.device)
    facts = {
        "Scores": "over the reference's non-noise rows; a method's noise row is a cluster of its "
        "own, but those of EVoC and UMAP + HDBSCAN join the nearest cluster",
        "Best level": "the one of levels_, or of EVoC's layers, with the highest ARI",
    }
    tables.print_facts(facts | {"Versions": machine.versions()} | notes)
    if options.json:
        options.json.write_text(json.dumps(saved, indent=1))
    if any(failures):
        raise SystemExit("Some of our fits failed; they are listed above.")
