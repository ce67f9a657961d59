"""The DuckDB connection, and putting users' text into its statements."""

import glob
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from gpuclust.cli.files import scratch_folder


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    """A database in memory that fetches no extension and spills to the temporary folder."""
    with scratch_folder() as spill:
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config={**offline, "temp_directory": str(spill)}) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection


def run(connection: duckdb.DuckDBPyConnection, query: str) -> list[tuple[Any, ...]]:
    """The rows of a small result. DuckDB may not see Ctrl-C for long, so this thread only waits."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(lambda: connection.execute(query).fetchall()).result()
        except KeyboardInterrupt:
            connection.interrupt()
            raise


def literal(text: object) -> str:
    """A string constant. Bound parameters would make DuckDB import pandas."""
    return "'" + str(text).replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """One local file to read: DuckDB would expand ``*``, ``[1]`` and ``~`` in its name."""
    return literal(glob.escape(str(path.absolute())))


def identifier(name: str) -> str:
    """A quoted column name."""
    return '"' + name.replace('"', '""') + '"'


def describe_failure(error: duckdb.Error) -> str:
    """DuckDB's message without its advice, which names options that the command lacks."""
    message = re.split(r"\n\s*(?:Possible|LINE \d|The search space)", str(error))[0]
    lines = (line for line in message.splitlines() if line and "Original Line" not in line)
    return "; ".join(lines).removeprefix("Invalid Input Error: ")
