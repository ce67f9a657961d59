"""The CPU targets beside their peers, with the start-up times and growth."""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from bench import ours, peers, tables, workloads
from bench.jobs import Job, Result
from bench.runner import Runner, chosen, failure, parser, run_python
from bench.targets import Target, measure_targets, print_conditions, print_targets

ARPACK, AMG, LOBPCG = map(peers.sklearn_spectral, ("arpack", "amg", "lobpcg"))
SPECTRAL, SEARCH = ours.fit(), ours.search()
DEFAULT, APPROXIMATE = ours.fit(n_clusters="auto"), ours.search(search="approximate")
ROUGH = (peers.EVOC_SEARCH, peers.PYNNDESCENT, peers.FAISS_HNSW)
FLAT = (peers.FAISS, peers.SKLEARN_SEARCH)

GRID_100K, GRID_1M = Job("grid", 100_000), Job("grid", 1_000_000)
MANIFOLD_50K, MANIFOLD_200K = Job("manifold", 50_000, 64, 20), Job("manifold", 200_000, 64, 20)
GRID_SEARCH = replace(GRID_1M, search=True)
TOPICS = {
    size: Job("topics", rows, 384, 200)
    for size, rows in (("75k", 75_000), ("300k", 300_000), ("1m", 1_000_000))
}
FACES_1M, MANY_100K = Job("faces", 1_000_000, 128), Job("many", 100_000, clusters=1000)

TARGETS = [
    Target("spectral-grid-2k", SPECTRAL, Job("grid", 2_000), (ARPACK, AMG, LOBPCG), speedup=2),
    Target("spectral-grid-100k", SPECTRAL, GRID_100K, (AMG, ARPACK, LOBPCG), speedup=12),
    Target("spectral-grid-1m", SPECTRAL, GRID_1M, (AMG, LOBPCG), speedup=40, gigabytes=0.7),
    Target("spectral-manifold-50k", SPECTRAL, MANIFOLD_50K, (LOBPCG, AMG, ARPACK), speedup=12),
    Target("spectral-manifold-200k", SPECTRAL, MANIFOLD_200K, (LOBPCG, AMG), speedup=20),
    *(
        Target(f"{name.lower()}-{size}", ours.fit(name), job, (SPECTRAL,), slowdown=most)
        for name, most in (("MDLSC", 1.1), ("NCNNSC", 1.7))
        for size, job in (("grid-1m", GRID_1M), ("manifold-50k", MANIFOLD_50K))
    ),
    Target("auto-grid-1m", DEFAULT, GRID_1M, (SPECTRAL,), slowdown=2),
    Target("noise-grid-1m", ours.fit(noise="label"), GRID_1M, (SPECTRAL,), slowdown=2),
    *(
        Target(f"{name}-grid-1m", call, GRID_1M, (SPECTRAL,), slowdown=1)
        for name, call in (
            ("predict-proba", ours.predict("SpectralClustering", soft=True)),
            ("exemplars", ours.exemplars("SpectralClustering")),
        )
    ),
    Target(
        "mchameleon-grid-1m",
        ours.fit("MChameleon"),
        GRID_1M,
        (peers.GENIE, peers.FAST_HDBSCAN),
        speedup=2,
    ),
    Target("chameleon-grid-100k", ours.fit("Chameleon"), GRID_100K, (peers.CHAMELEON,), speedup=10),
    Target(
        "knn-grid-1m", SEARCH, GRID_SEARCH, (peers.QUITEFASTMST, peers.SKLEARN_SEARCH), speedup=2
    ),
    Target("knn-manifold-50k", SEARCH, replace(MANIFOLD_50K, search=True), FLAT, speedup=20),
    Target("knn-blank-50k", SEARCH, Job("blank", 50_000, 64, search=True), FLAT, speedup=5),
    Target(
        "approximate-manifold-200k",
        APPROXIMATE,
        replace(MANIFOLD_200K, columns=384, search=True),
        (peers.PYNNDESCENT,),
        speedup=2,
        quality=0.95,
    ),
    *(
        Target(
            f"default-topics-{size}",
            DEFAULT,
            job,
            (peers.EVOC,),
            speedup=5,
            quality=0.97,
            gigabytes=2.5 * 4 * job.rows * job.columns / 1e9 if size == "1m" else None,
        )
        for size, job in TOPICS.items()
    ),
    *(
        Target(
            f"approximate-topics-{size}",
            APPROXIMATE,
            replace(TOPICS[size], search=True),
            ROUGH,
            speedup=4,
            quality=0.95,
        )
        for size in ("75k", "300k")
    ),
    *(
        Target(name, fit, MANY_100K, (ours.fit(),), slowdown=3, reference=GRID_100K)
        for name, fit in (("spectral-many-100k", SPECTRAL), ("auto-many-100k", DEFAULT))
    ),
    Target(
        "labels-for-topics-75k",
        ours.labels_for("SpectralClustering", 500),
        TOPICS["75k"],
        seconds=0.3,
    ),
    Target("default-faces-1m", DEFAULT, FACES_1M, quality=0.97),
    Target(
        "default-network-1m",
        ours.fit(n_clusters="auto", affinity="precomputed"),
        Job("network", 1_000_000, 0, 1000),
        (peers.PLM, peers.LEIDEN),
        speedup=2,
    ),
    Target(
        "knn-tfidf-200k",
        SEARCH,
        Job("tfidf", 200_000, 50_000, 100, search=True),
        (peers.SPARSE_DOT_TOPN,),
        speedup=2,
    ),
]

GROWTH = {
    "growth-spectral-grid": (SPECTRAL, GRID_1M, 13),
    "growth-mchameleon-grid": (ours.fit("MChameleon"), GRID_1M, 13),
    "growth-knn-grid": (SEARCH, GRID_SEARCH, 13),
    "growth-spectral-manifold": (SPECTRAL, MANIFOLD_200K, None),
    "growth-default-topics": (DEFAULT, TOPICS["1m"], 14),
    "growth-default-faces": (DEFAULT, FACES_1M, 15),
}
"""A contender, its job, and the most times as long as a tenth of the rows that it may take."""

MOST_MEMORY_GROWTH = 11
FIRST_FIT_SECONDS, LATER_FIT_SECONDS = 6, 1

_LOAD_IRIS = "from sklearn.datasets import load_iris; X = load_iris().data"
_FIT_IRIS = f"{_LOAD_IRIS}; import gpuclust; gpuclust.SpectralClustering(3).fit(X)"


def _text_targets(folder: Path) -> list[Target]:
    points, labels = workloads.text(folder)
    count = workloads.count_classes(labels)
    job = Job(str(folder.resolve() / "text"), len(points), points.shape[1], count)
    search = replace(job, search=True)
    return [
        Target("default-text", DEFAULT, job, (peers.EVOC,), speedup=4),
        Target("approximate-text", APPROXIMATE, search, ROUGH, speedup=4, quality=0.95),
    ]


def _judged(runner: Runner, met: bool) -> str:
    return "not judged" if runner.options.quick else "met" if met else "missed"


def _print_growth(runner: Runner, names: list[str]) -> None:
    rows = []
    for contender, job, most in map(GROWTH.__getitem__, names):
        large = runner.measure(contender, job)
        small = runner.measure(contender, replace(job, rows=job.rows // 10))
        row = [f"{contender.name}, {runner.sized(job)}"]
        if not (large.seconds and small.seconds and large.peak_bytes and small.peak_bytes):
            rows.append([*row, "", large.note or small.note])
            continue
        slower, larger = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
        goal = (f"{most}x time, " if most else "") + f"{MOST_MEMORY_GROWTH}x memory"
        met = larger <= MOST_MEMORY_GROWTH and slower <= (most or slower)
        row += [goal, _judged(runner, met), tables.factor(slower), tables.factor(larger)]
        rows.append([*row, " to ".join(tables.score(run.quality) for run in (small, large))])
    header = ["Job", "Target", "Result", "Time", "Peak memory", "ARI or recall"]
    tables.print_table("Against a tenth of the rows", header, rows)


def _time_process(runner: Runner, title: str, script: str, cache: str, runs: int) -> Result:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        process = run_python(["-c", script], cache, NUMBA_CACHE_DIR=cache)
        times.append(time.perf_counter() - start)
    result = (
        Result(note=failure(process)) if process.returncode else Result(statistics.median(times))
    )
    runner.keep(title, title, result, ours=True)
    return result


def _print_start_up(runner: Runner) -> None:
    titles = ("Import scikit-learn and load iris", "First fit, compiling", "Fit in a later process")
    with tempfile.TemporaryDirectory() as cache:
        bare = _time_process(runner, titles[0], _LOAD_IRIS, cache, runner.processes)
        first = _time_process(runner, titles[1], _FIT_IRIS, cache, 1)
        later = _time_process(runner, titles[2], _FIT_IRIS, cache, runner.processes)
    rows = [[titles[0], "", "", tables.seconds(bare.seconds)]]
    goals = (FIRST_FIT_SECONDS, (bare.seconds or 0) + LATER_FIT_SECONDS)
    for title, result, goal in zip(titles[1:], (first, later), goals, strict=True):
        met = result.note or _judged(runner, (result.seconds or 0) <= goal)
        rows.append([title, tables.seconds(goal), met, tables.seconds(result.seconds)])
    tables.print_table(
        "Start-up: a whole process, on iris", ["Job", "Target", "Result", "Time"], rows
    )


def main(argv: list[str]) -> None:
    """Print the tables."""
    options = parser("cpu", __doc__, limit=300)
    about = "a folder with embeddings/*_minilm.npz, for the rows on text"
    options.add_argument("--data", type=Path, help=about)
    runner = Runner(options.parse_args(argv))
    targets = TARGETS + (_text_targets(runner.options.data) if runner.options.data else [])
    names = chosen([*(t.name for t in targets), *GROWTH, "start-up"], runner.options.only)
    targets = [target for target in targets if target.name in names]
    measure_targets(runner, targets)
    if growth := [name for name in names if name in GROWTH]:
        _print_growth(runner, growth)
    if "start-up" in names:
        _print_start_up(runner)
    print_targets(runner, "CPU targets", targets)
    print_conditions(runner)
    runner.finish()
