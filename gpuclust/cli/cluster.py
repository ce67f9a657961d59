"""``gpuclust cluster``: read a table, fit, write the table again with its clusters."""

import argparse
import glob
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.cli import files, method, model_file, output, summary
from gpuclust.cli.columns import Choice, choose_columns
from gpuclust.cli.picture import write_plot
from gpuclust.cli.points import Points, read_cells, read_truth, select_rows
from gpuclust.cli.reading import open_table
from gpuclust.cli.table import Table
from gpuclust.cli.units import compare_units


def _is_partitioned(arguments: argparse.Namespace) -> bool:
    path = Path(arguments.file)
    is_glob = not path.exists() and glob.escape(arguments.file) != arguments.file
    on_dask = arguments.scheduler or arguments.workers or arguments.max_vertices
    return bool(on_dask or path.is_dir() or is_glob)


class _Prepared(NamedTuple):
    choice: Choice
    points: Points
    metric: str
    reason: str  # for the metric
    fills: bool  # empty numbers are left to the metric


def _prepare(arguments: argparse.Namespace, table: Table, own: str) -> _Prepared:
    """Choose the columns, the metric and the rows. ``own`` is the method's metric."""
    given = arguments.metric
    no_categories = None if given in (None, "mixed") else "categories, which need --metric mixed"
    choice = choose_columns(
        table, arguments.columns, arguments.truth, arguments.decimal, no_categories
    )
    points = read_cells(table, choice)
    units = compare_units(points.numbers, points.owners)
    if units.kind and not given and not arguments.columns:
        choice = choice.without_categories(f"categories beside {units.kind}")
        points = points._replace(categories={})
    metric, reason = method.choose_metric(given, own, "mixed", points.features, units)
    fills = given == "mixed" or bool(points.categories)
    points = select_rows(table, points, arguments.skip_incomplete, fills)
    return _Prepared(choice, points, metric, reason, fills)


def _cluster_file(arguments: argparse.Namespace, estimator: Any) -> None:
    source = Path(arguments.file)
    destination = arguments.output or output.default_output(source)
    with open_table(arguments) as table:
        files.check_destination(destination, [source], output.TABLE_SUFFIXES)
        output.check_side_outputs(arguments, destination, [source])
        choice, points, metric, reason, fills = _prepare(arguments, table, estimator.metric)
        truth = None if choice.truth is None else read_truth(table, choice.truth)[points.kept]

        start = time.perf_counter()
        labels = estimator.set_params(metric=metric).fit(points.for_metric(metric)).labels_
        seconds = time.perf_counter() - start

        lines = [
            *summary.describe_rows(table, points),
            *summary.describe_columns(choice),
            ("Metric", f"{metric}: {reason}" if reason else metric),
            *summary.describe_sizes(np.bincount(labels + 1)),
            *summary.describe_clusters(points, labels),
            *summary.describe_fit(arguments, estimator, metric, seconds),
            *([] if truth is None else summary.describe_scores(truth, labels)),
        ]
        wrote = output.write_table(table, choice, points.kept, labels, source, destination)
    summary.print_summary([*lines, ("Wrote", wrote)])
    if arguments.save_model:
        model_file.save(estimator, points.features, len(table.names), fills, arguments.save_model)
        summary.print_summary([("Model", str(arguments.save_model))])
    if arguments.plot:
        write_plot(points.for_metric(metric), labels, arguments.plot)
        summary.print_summary([("Plot", str(arguments.plot))])


def cluster(arguments: argparse.Namespace) -> None:
    """Run the subcommand."""
    estimator = method.make_estimator(arguments)
    if _is_partitioned(arguments):
        from gpuclust.cli.partitioned import cluster_partitions  # needs the dask extra

        cluster_partitions(arguments, estimator)
    else:
        _cluster_file(arguments, estimator)
