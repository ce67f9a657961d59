"""gpuclust as a contender, through its public interface."""

import contextlib
import io
from functools import partial
from typing import Any

import numpy as np

import gpuclust
from bench.jobs import Call, Contender, Job

ESTIMATORS = ("SpectralClustering", "MDLSC", "NCNNSC", "MChameleon", "Chameleon")


def _estimator(job: Job, estimator: str, **options: Any) -> Any:
    parameters = {"n_clusters": job.clusters, "device": job.device, **options}
    return getattr(gpuclust, estimator)(**parameters)


def _fit(X: Any, job: Job, **options: Any) -> Call:
    return lambda: _estimator(job, **options).fit(X)


def _predict(X: Any, job: Job, soft: bool, **options: Any) -> Call:
    model = _estimator(job, **options).fit(X)
    # New rows, near enough to the old ones to have their labels.
    moved = X + (1e-3 * np.random.default_rng(0).standard_normal(X.shape)).astype(X.dtype)
    if soft:
        return lambda: partial(model.predict_proba(moved).argmax, axis=1)
    return lambda: model.predict(moved)


def _exemplars(X: Any, job: Job, **options: Any) -> Call:
    model = _estimator(job, **options).fit(X)
    return lambda: model.exemplars_ and model.labels_


def _labels_for(X: Any, job: Job, count: int | None, **options: Any) -> Call:
    model = _estimator(job, n_clusters="auto" if count else max(2, job.clusters // 2), **options)
    model.fit(X)
    return lambda: model.labels_for(min(count or job.clusters, job.rows))


def _search(X: Any, job: Job, **options: Any) -> Call:
    return lambda: gpuclust.nearest_neighbors(X, job.k, device=job.device, **options)[1]


def _command(X: Any, job: Job, suffix: str, truth: bool) -> Call:
    """In a process that has done its imports. The working folder is a scratch folder."""
    import duckdb

    from gpuclust.cli import main

    with duckdb.connect() as connection:
        connection.register("points", {f"x{i}": column for i, column in enumerate(X.T)})
        classes = ", 'class ' || round(x0)::INTEGER AS truth" * truth
        connection.execute(f"COPY (SELECT *{classes} FROM points) TO 'in{suffix}'")
    arguments = f"cluster in{suffix} -o out{suffix} --clusters {job.clusters} --device {job.device}"

    def call() -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            if main(arguments.split() + ["--truth", "truth"] * truth):
                raise RuntimeError("the command failed")
        return lambda: duckdb.execute(f"FROM 'out{suffix}'").fetchnumpy()["cluster"]

    return call


def _named(name: str, options: dict[str, Any]) -> str:
    listed = ", ".join(f"{key}={value!r}" for key, value in options.items())
    return f"{name}({listed})" if listed else name


def fit(estimator: str = "SpectralClustering", **options: Any) -> Contender:
    """A fit, with the count given unless ``options`` say otherwise."""
    needs = ("pymetis",) if estimator == "Chameleon" else ()
    return Contender(
        _named(estimator, options), _fit, {"estimator": estimator, **options}, needs, True
    )


def predict(estimator: str, soft: bool = False) -> Contender:
    """Labels, or with ``soft`` the clusters' shares, for as many new rows as were fitted."""
    name = f"{estimator}.predict{'_proba' * soft}"
    return Contender(name, _predict, {"estimator": estimator, "soft": soft}, ours=True)


def exemplars(estimator: str) -> Contender:
    """Reading ``exemplars_``. Its quality is that of the fit."""
    return Contender(f"{estimator}.exemplars_", _exemplars, {"estimator": estimator}, ours=True)


def labels_for(estimator: str, count: int | None = None) -> Contender:
    """The cut at ``count`` after an automatic fit, or at the true count after a fit at half."""
    name, options = f"{estimator}.labels_for", {"estimator": estimator, "count": count}
    return Contender(f"{name}({count})" if count else name, _labels_for, options, ours=True)


def search(**options: Any) -> Contender:
    """Each row's nearest neighbours."""
    return Contender(_named("nearest_neighbors", options), _search, options, ours=True)


def command(suffix: str, truth: bool = False) -> Contender:
    """``gpuclust cluster`` from a file to a file."""
    name = f"gpuclust cluster on {suffix}" + " with --truth" * truth
    return Contender(name, _command, {"suffix": suffix, "truth": truth}, ours=True)
