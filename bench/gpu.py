"""The targets for one H100, with float32 input and the output on the device."""

import tempfile
from typing import Any

from bench import gpu_peers, ours
from bench.jobs import Job
from bench.runner import Runner, chosen, failure, parser, run_python
from bench.targets import Target, measure_targets, print_conditions, print_targets

BUDGET_SECONDS = 280
_SELECT_CUDA = "from gpuclust.backends import select_backend; select_backend('cuda')"


def _target(name: str, job: Job, peers: bool = True, **goals: Any) -> Target:
    rivals = gpu_peers.SEARCHES if job.search else gpu_peers.SPECTRAL_FITS
    contender = ours.search() if job.search else ours.fit()
    return Target(name, contender, job, gpu_peers.first_installed(rivals) if peers else (), **goals)


def _job(data: str, rows: int, columns: int, clusters: int = 20, **options: Any) -> Job:
    return Job(data, rows, columns, clusters, form="float32", device="cuda", **options)


def targets() -> list[Target]:
    """The main fits first and the dearest last, since a budget cuts off the end."""
    exact: dict[str, Any] = {"quality": 1.0}
    automatic = ours.fit(n_clusters="auto")
    return [
        Target("auto-topics-1m", automatic, _job("topics", 10**6, 384, 200), seconds=0.5),
        _target("spectral-manifold-1m", _job("manifold", 10**6, 64), seconds=0.6, speedup=10),
        _target("spectral-grid-10m", _job("grid", 10**7, 2, 16), seconds=1.5),
        _target("spectral-manifold-50k", _job("manifold", 50_000, 64), seconds=0.03),
        _target("knn-manifold-1m", _job("manifold", 10**6, 64, search=True), seconds=0.25, **exact),
        _target("knn-blank-1m", _job("blank", 10**6, 128, k=16, search=True), seconds=1.8, **exact),
        _target(
            "knn-uniform-10m", _job("uniform", 10**7, 3, k=30, search=True), seconds=0.06, **exact
        ),
        _target("knn-topics-1m", _job("topics", 10**6, 768, 200, search=True), seconds=5, **exact),
        _target("spectral-many-10m", _job("many", 10**7, 2, 1000), False, seconds=1.5),
        Target("auto-topics-10m", automatic, _job("topics", 10**7, 384, 200), seconds=6),
        # Every peer's spectral fit compares all pairs, which is out of reach here.
        _target("spectral-grid-100m", _job("grid", 10**8, 2, 16), False, seconds=30, gigabytes=80),
    ]


def main(argv: list[str]) -> None:
    """Print the tables."""
    options = parser("gpu", f"{__doc__} The default --budget is {BUDGET_SECONDS}.", limit=20)
    options.set_defaults(budget=BUDGET_SECONDS)
    runner = Runner(options.parse_args(argv))
    with tempfile.TemporaryDirectory() as folder:
        probe = run_python(["-c", _SELECT_CUDA], folder)
    if probe.returncode:
        raise SystemExit(f"Opening the GPU {failure(probe)}")
    names = chosen([target.name for target in targets()], runner.options.only)
    picked = [target for target in targets() if target.name in names]
    measure_targets(runner, picked)
    print_targets(runner, "GPU targets", picked)
    print_conditions(
        runner, "the most in use on the card, sampled every 10 ms of the first run", "cuda"
    )
    runner.finish()
