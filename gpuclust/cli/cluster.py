"""``gpuclust cluster``: read a table, fit, write the table again with its clusters."""

import argparse
import glob
import time
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli import files, output, summary
from gpuclust.cli.arguments import METHODS
from gpuclust.cli.columns import choose_columns
from gpuclust.cli.picture import check_plot, write_plot
from gpuclust.cli.points import read_points, read_truth
from gpuclust.cli.reading import read_table
from gpuclust.cli.sql import connect
from gpuclust.cli.table import counted


def make_estimator(arguments: argparse.Namespace) -> Any:
    """The method's estimator, with its own default wherever the user gave nothing."""
    if arguments.method == "chameleon" and arguments.clusters in (None, "auto"):
        raise ValueError("--method chameleon needs the number of clusters: give --clusters N.")
    given = {"n_clusters": arguments.clusters, "metric": arguments.metric}
    parameters = {name: value for name, value in given.items() if value is not None}
    return getattr(gpuclust, METHODS[arguments.method])(device=arguments.device, **parameters)


def _is_partitioned(arguments: argparse.Namespace) -> bool:
    path = Path(arguments.file)
    is_glob = not path.exists() and glob.escape(arguments.file) != arguments.file
    on_dask = arguments.scheduler or arguments.workers or arguments.max_vertices
    return bool(on_dask or path.is_dir() or is_glob)


def _cluster_file(arguments: argparse.Namespace, estimator: Any) -> None:
    source = Path(arguments.file)
    destination = arguments.output or output.default_output(source)
    with connect() as connection:
        text = {name: getattr(arguments, name) for name in ("separator", "header", "encoding")}
        table = read_table(connection, source, keep_empty=arguments.skip_incomplete, **text)
        files.check_destination(destination, [source], output.TABLE_SUFFIXES)
        if arguments.plot:
            check_plot(arguments.plot, [source])
        choice = choose_columns(table, arguments.columns, arguments.truth, arguments.decimal)
        rows, complete = read_points(table, choice, arguments.skip_incomplete)
        truth = None if choice.truth is None else read_truth(table, choice.truth)[complete]

        start = time.perf_counter()
        labels = estimator.fit(rows).labels_
        seconds = time.perf_counter() - start

        all_labels = np.full(len(complete), output.NO_CLUSTER, np.int32)
        all_labels[complete] = labels
        name = output.write_table(table, choice, all_labels, source, destination)

    lines = [("Rows", f"{len(complete):,}")]
    skipped = list(table.notes)
    if not complete.all():
        skipped.append(f"{counted(len(complete) - len(rows), 'incomplete row')}, given no cluster")
    if skipped:
        lines.append(("Skipped", "; ".join(skipped)))
    lines += summary.describe_columns(choice)
    sizes = np.bincount(labels).tolist()
    lines += summary.describe_fit(sizes, type(estimator).__name__, estimator.device_, seconds)
    if truth is not None:
        lines += summary.describe_scores(truth, labels)
    what = "the labels alone" if destination.suffix.lower() == ".npy" else f"with column {name!r}"
    summary.print_summary([*lines, ("Wrote", f"{destination}, {what}")])
    if arguments.plot:
        write_plot(rows, labels, arguments.plot)
        summary.print_summary([("Plot", str(arguments.plot))])


def cluster(arguments: argparse.Namespace) -> None:
    """Run the subcommand."""
    estimator = make_estimator(arguments)
    if _is_partitioned(arguments):
        from gpuclust.cli.partitioned import cluster_partitions  # needs the dask extra

        cluster_partitions(arguments, estimator)
    else:
        _cluster_file(arguments, estimator)
