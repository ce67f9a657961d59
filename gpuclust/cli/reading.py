"""Opening the file that the user names."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from gpuclust.cli.sql import connect
from gpuclust.cli.table import PARQUET_SUFFIXES, Table, read_npy, read_parquet
from gpuclust.cli.text import read_text

_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".npz", ".h5ad", ".zip", ".tar")


def read_table(connection: DuckDBPyConnection, path: Path, **text_options: Any) -> Table:
    """Read a file by its suffix; one that is not known is taken for text."""
    if not path.is_file():
        raise ValueError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}.")
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return read_parquet(connection, [path])
    if suffix == ".npy":
        return read_npy(connection, path)
    inner = Path(path.stem).suffix.lower() if suffix == ".gz" else suffix
    if inner in (*_OTHER_SUFFIXES, *PARQUET_SUFFIXES, ".npy"):
        raise ValueError(f"{path} is not read. Save it as CSV (or .csv.gz), TSV, Parquet or .npy.")
    return read_text(connection, path, **text_options)


@contextmanager
def open_table(arguments: argparse.Namespace) -> Iterator[Table]:
    """The table of the command line."""
    text = {name: getattr(arguments, name) for name in ("separator", "header", "encoding")}
    with connect() as connection:
        yield read_table(
            connection, Path(arguments.file), keep_empty=arguments.skip_incomplete, **text
        )
