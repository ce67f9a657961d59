"""``gpuclust cluster`` on a folder or glob of Parquet files, through Dask."""

import argparse
import logging
import math
import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust.dask import DistributedClustering  # first, to name the extra if Dask is missing

# isort: split
import dask
from distributed import Client, KilledWorker

from gpuclust.cli import files, method, model_file, output, pieces, summary
from gpuclust.cli.columns import choose_columns
from gpuclust.cli.picture import write_plot
from gpuclust.cli.pieces import Piece, Reading, Written
from gpuclust.cli.points import Points
from gpuclust.cli.sql import connect
from gpuclust.cli.table import PARQUET_SUFFIXES, counted, read_parquet
from gpuclust.cli.units import compare_units
from gpuclust.dask.local import local_cluster
from gpuclust.dask.tasks import as_array, constant, fetch, task

SCORED_ROWS = 2_000_000
PLOTTED_VALUES = 20_000_000
DESCRIBED_VALUES = 2_000_000
"""Scores, plots and descriptions are made on the client, from samples that these bound."""

_WAIT_SECONDS = 60
_SAMPLED_PIECES = 4


def _destination(arguments: argparse.Namespace, root: Path, paths: list[Path]) -> Path:
    given = Path(arguments.file)
    folder = arguments.output or files.unused_path(given.stem if given.is_file() else root.name, "")
    if os.path.lexists(folder):
        raise ValueError(f"{folder} exists, and partitioned output needs a new folder.")
    if folder.suffix.lower() in set(output.TABLE_SUFFIXES) - set(PARQUET_SUFFIXES):
        raise ValueError(f"Partitioned output is a folder of Parquet files, and not {folder}.")
    if given.is_dir() and folder.resolve().is_relative_to(given.resolve()):
        raise ValueError(f"{folder} would be inside the input folder. Give another place with -o.")
    files.check_destination(folder, paths)
    return folder


def _plan(
    arguments: argparse.Namespace, root: Path, paths: list[Path]
) -> tuple[list[Piece], Reading]:
    with connect() as connection:
        parts = [piece for path in paths for piece in pieces.split_file(connection, path, root)]
        if not parts:
            raise ValueError("The table has no rows.")
        if len({piece.name for piece in parts}) < len(parts):
            raise ValueError("A file has the name of another's numbered piece. Rename one of them.")
        filled = list(dict.fromkeys(piece.path for piece in parts))
        table = read_parquet(connection, filled)
        choice = choose_columns(
            table,
            arguments.columns,
            arguments.truth,
            arguments.decimal,
            "categories, not used on Dask",
        )
        pieces.check_schemas(table, choice, filled)
        owners = pieces.coordinate_owners(table, choice)
    return parts, Reading(table.names, choice, owners, arguments.skip_incomplete)


@contextmanager
def _workers(arguments: argparse.Namespace) -> Iterator[str]:
    """Make the user's cluster the current one, and describe it."""
    if not (arguments.scheduler or arguments.workers):
        yield "threads of this process"
        return
    logging.getLogger("asyncio").disabled = True  # after Ctrl-C it lists Dask's abandoned waits
    with ExitStack() as stack:
        if not (cluster := arguments.scheduler):
            spill = str(stack.enter_context(files.scratch_folder()))
            stack.enter_context(dask.config.set(temporary_directory=spill))
            cluster = stack.enter_context(local_cluster(arguments.workers))
        client = stack.enter_context(Client(cluster))
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        try:
            yield counted(len(client.nthreads()), "worker")
        except KilledWorker as error:
            raise RuntimeError(
                f"The task {error.task} ended every worker that ran it. They may need more memory."
            ) from None
        except CancelledError as error:
            raise RuntimeError(f"The Dask cluster was lost: {error}") from None


def _sample_rows(parts: list[Piece], reading: Reading) -> np.ndarray:
    """Rows from a few pieces, spread over the table, which may be sorted."""
    chosen = np.unique(np.linspace(0, len(parts) - 1, _SAMPLED_PIECES).round().astype(int))
    return np.concatenate([pieces.read_piece(parts[i], reading) for i in chosen])


def _write_or_report(*arguments: Any) -> Written | Exception:
    """A raised error would have the folder removed while other tasks still write into it."""
    try:
        return pieces.write_piece(*arguments)
    except Exception as error:
        return error


def _write(
    parts: list[Piece], reading: Reading, labels: Any, folder: Path, shares: tuple[float, float]
) -> list[Written]:
    shared = constant(reading)
    with files.atomic(folder) as scratch:
        # Made here, so that a worker that does not share this file system fails.
        inner = {(scratch / piece.name).parent for piece in parts}
        for path in inner:
            path.mkdir(parents=True, exist_ok=True)
        pairs = zip(parts, labels.to_delayed(optimize_graph=False), strict=True)
        written = fetch(
            [task(_write_or_report, p, shared, own, scratch, shares) for p, own in pairs]
        )
        for outcome in written:
            if isinstance(outcome, Exception):
                raise outcome
        for path in inner:
            for unfinished in path.glob(".*"):  # of a worker that was lost
                shutil.rmtree(unfinished)
    return written


def _describe_sample(written: list[Written], n_clustered: int) -> list[summary.Line]:
    labels = np.concatenate([part.labels for part in written])
    [(heading, text)] = summary.describe_scores(
        np.ma.concatenate([part.truth for part in written]), labels
    )
    sampled = f", on a sample of {len(labels):,} rows" if len(labels) < n_clustered else ""
    return [(heading, text + sampled)]


def cluster_partitions(arguments: argparse.Namespace, estimator: Any) -> None:
    """Fit ``estimator`` to Parquet files, and write them to a new folder with their clusters."""
    root, paths = pieces.find_files(arguments.file)
    folder = _destination(arguments, root, paths)
    output.check_side_outputs(arguments, folder, paths)
    parts, reading = _plan(arguments, root, paths)
    n_rows = sum(piece.stop - piece.start for piece in parts)
    width = len(reading.owners)
    if arguments.metric == "mixed":
        raise ValueError("--metric mixed takes one file. On Dask, give --metric standardized.")
    metric, reason = method.choose_metric(
        arguments.metric,
        estimator.metric,
        "standardized",
        reading.owners,
        compare_units(_sample_rows(parts, reading), reading.owners),
    )
    is_single = all("::FLOAT" in feature.sql for feature in reading.choice.features)
    shared = constant(reading)
    blocks = [task(pieces.read_piece, piece, shared) for piece in parts]
    X = as_array(blocks, [math.nan] * len(parts), "f4" if is_single else "f8", width)
    scored = 0 if reading.choice.truth is None else SCORED_ROWS
    shown = min(SCORED_ROWS, (PLOTTED_VALUES if arguments.plot else DESCRIBED_VALUES) // width)
    model = DistributedClustering(estimator.set_params(metric=metric))
    if arguments.max_vertices:
        model.set_params(max_vertices=arguments.max_vertices)

    with _workers(arguments) as workers:
        start = time.perf_counter()
        labels = model.fit_predict(X)
        seconds = time.perf_counter() - start
        written = _write(parts, reading, labels, folder, (scored / n_rows, shown / n_rows))
        if arguments.save_model:
            model_file.save(
                model.estimator_, reading.owners, len(reading.names), False, arguments.save_model
            )

    sizes = np.zeros(model.n_clusters_ + 1, np.int64)
    for part in written:
        sizes[: len(part.sizes)] += part.sizes
    lines = [("Rows", f"{n_rows:,} in {counted(len(paths), 'file')}")]
    if skipped := n_rows - int(sizes.sum()):
        lines.append(("Skipped", f"{counted(skipped, 'incomplete row')}, given no cluster"))
    lines += summary.describe_columns(reading.choice)
    lines.append(("Metric", f"{metric}: {reason}" if reason else metric))
    lines += summary.describe_sizes(sizes)
    rows = np.concatenate([part.shown_rows for part in written])
    shown_labels = np.concatenate([part.shown_labels for part in written])
    lines += summary.describe_clusters(Points(rows, reading.owners, {}, np.empty(0)), shown_labels)
    lines += summary.describe_fit(arguments, model, metric, seconds)
    graph = "all rows" if model.mode_ == "exact" else counted(model.n_vertices_, "representative")
    lines.append(("Dask", f"{workers}; the graph holds {graph}"))
    if reading.choice.truth is not None:
        lines += _describe_sample(written, int(sizes.sum()))
    column = output.unused_name(reading.names)
    lines.append(("Wrote", f"{folder}, {counted(len(parts), 'file')} with column {column!r}"))
    if arguments.save_model:
        lines.append(("Model", str(arguments.save_model)))
    summary.print_summary(lines)
    if arguments.plot:
        write_plot(rows, shown_labels, arguments.plot)
        summary.print_summary([("Plot", str(arguments.plot))])
