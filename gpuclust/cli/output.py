"""Writing a table again with its clusters."""

import argparse
import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuclust.cli.columns import Choice
from gpuclust.cli.files import atomic, check_destination, unused_path
from gpuclust.cli.picture import check_plot
from gpuclust.cli.sql import identifier, literal
from gpuclust.cli.table import BYTE_ORDER_MARK, PARQUET_SUFFIXES, Table

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".npy", *PARQUET_SUFFIXES)

_SKIPPED = -2  # an empty cell in a table, and -1 like noise in a .npy file


def _unpacked(source: Path) -> Path:
    return source.with_suffix("") if source.suffix.lower() == ".gz" else source


def default_output(source: Path) -> Path:
    """A new file of the input's format, or CSV where that format cannot hold the result."""
    source = _unpacked(source)
    kept = source.suffix.lower() in (".tsv", *PARQUET_SUFFIXES)
    return unused_path(source.stem, source.suffix if kept else ".csv")


def check_side_outputs(arguments: argparse.Namespace, table: Path, inputs: list[Path]) -> None:
    """Refuse a plot or a model file that cannot be written, before the fit and not after it."""
    if arguments.plot:
        check_plot(arguments.plot, inputs)
    if model := arguments.save_model:
        check_destination(model, inputs)
        if model.resolve() in (path.resolve() for path in (table, arguments.plot) if path):
            raise ValueError(f"{model} is given for two outputs. Give --save-model another name.")


def unused_name(taken: Sequence[str], name: str = "cluster") -> str:
    """``name``, or ``name_2`` and so on where a column has it already, in any letter case."""
    folded = {other.strip().casefold() for other in taken}
    candidates = (f"{name}_{n}" if n > 1 else name for n in itertools.count(1))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)


def _text_options(table: Table, names: list[str], suffix: str, keep_separator: bool) -> str:
    separator = (keep_separator and table.separator) or ("\t" if suffix == ".tsv" else ",")
    # DuckDB's own header would rename columns whose names are empty or repeated.
    header = io.StringIO()
    header.write(BYTE_ORDER_MARK if table.byte_order_mark else "")
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    return (
        f"FORMAT csv, HEADER false, DELIMITER {literal(separator)}, "
        f"PREFIX {literal(header.getvalue())}, SUFFIX '\n'"
    )


def _parquet_columns(table: Table, choice: Choice) -> list[str]:
    """From a text file, coordinates become numbers if that loses nothing; the rest stays text."""
    columns = [f"c{i}" for i in range(len(table.names))]
    for feature in choice.of_kind("number") if table.separator else ():
        long_or_padded = f"regexp_full_match(c{feature.position}, '-?([0-9]{{16,}}|0[0-9]+)')"
        if not table.fetch(f"SELECT 1 FROM input WHERE {long_or_padded} LIMIT 1"):
            columns[feature.position] = feature.sql
    names: list[str] = []
    for i, name in enumerate(table.names):
        names.append(unused_name(names, name or table.label(i)))
    return [f"{sql} AS {identifier(name)}" for sql, name in zip(columns, names, strict=True)]


def write_table(
    table: Table, choice: Choice, kept: np.ndarray, clusters: np.ndarray, source: Path, path: Path
) -> str:
    """Write the table with the ``clusters`` of its ``kept`` rows, and say what was written."""
    labels = np.full(len(kept), _SKIPPED, np.int32)
    labels[kept] = clusters
    name, suffix = unused_name(table.names), path.suffix.lower()
    with atomic(path) as scratch:
        if suffix == ".npy":
            # Given a file, NumPy writes through a C buffer and ignores a failure to flush it.
            content = io.BytesIO()
            np.save(content, labels.clip(-1))
            scratch.write_bytes(content.getbuffer())
            return f"{path}, the labels alone"
        if suffix in PARQUET_SUFFIXES:
            columns, options = ", ".join(_parquet_columns(table, choice)), "FORMAT parquet"
        else:
            same_kind = suffix == _unpacked(source).suffix.lower()
            columns = "input.*"
            options = _text_options(table, [*table.names, name], suffix, same_kind)
        table.connection.register("labels", {"label": labels})
        table.fetch(
            f"""COPY (SELECT {columns}, nullif(label, {_SKIPPED}) AS {identifier(name)}
                FROM input POSITIONAL JOIN labels) TO {literal(scratch)} ({options})"""
        )
    return f"{path}, with column {name!r}"
