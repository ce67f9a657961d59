"""``gpuclust predict``: write a table again with the clusters of a saved model."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from gpuclust.cli import files, model_file, output, summary
from gpuclust.cli.columns import Choice, match_columns
from gpuclust.cli.model_file import SavedModel
from gpuclust.cli.points import Points, read_cells, read_truth, select_rows
from gpuclust.cli.reading import open_table
from gpuclust.cli.table import Table, numbered


def _read_as_fitted(
    arguments: argparse.Namespace, table: Table, model: SavedModel
) -> tuple[Choice, Points]:
    if len(table.names) > model.table_width and table.names == numbered(len(table.names)):
        raise ValueError(
            f"The table has {len(table.names)} columns without names, and the one that was "
            f"fitted had {model.table_width}."
        )
    fitted = [(name, kind) for name, kind, _ in model.columns]
    choice = match_columns(table, fitted, arguments.truth, arguments.decimal)
    points = read_cells(table, choice)
    lengths = Counter(points.owners)
    for feature, (name, kind, length) in zip(choice.features, model.columns, strict=True):
        if kind == "list" and lengths[feature] != length:
            raise ValueError(
                f"The lists of column {name!r} have {lengths[feature]} numbers, and the model "
                f"needs {length}."
            )
    return choice, select_rows(table, points, arguments.skip_incomplete, model.fills)


def predict(arguments: argparse.Namespace) -> None:
    """Run the subcommand."""
    model, source = model_file.load(arguments.model), Path(arguments.file)
    estimator, destination = model.estimator, arguments.output or output.default_output(source)
    with open_table(arguments) as table:
        files.check_destination(destination, [source, arguments.model], output.TABLE_SUFFIXES)
        choice, points = _read_as_fitted(arguments, table, model)
        truth = None if choice.truth is None else read_truth(table, choice.truth)[points.kept]
        labels = estimator.predict(points.for_metric(estimator.metric))
        lines = [
            *summary.describe_rows(table, points),
            *summary.describe_columns(choice),
            *summary.describe_sizes(np.bincount(labels + 1, minlength=estimator.n_clusters_ + 1)),
            *([] if truth is None else summary.describe_scores(truth, labels)),
        ]
        wrote = output.write_table(table, choice, points.kept, labels, source, destination)
    summary.print_summary([*lines, ("Wrote", wrote)])
