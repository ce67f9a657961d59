"""An input file as a DuckDB relation, with its values as the file has them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from gpuclust.cli.sql import identifier, path_literal, run

PARQUET_SUFFIXES = (".parquet", ".pq")
BYTE_ORDER_MARK = "\ufeff"


class Table(NamedTuple):
    """The relation ``input`` of a connection. Its columns are c0, c1, ..., whatever their names."""

    connection: DuckDBPyConnection
    names: list[str]  # may be empty or repeated
    notes: tuple[str, ...] = ()  # what of the file is not in the table
    separator: str | None = None  # text files
    byte_order_mark: bool = False
    array: np.ndarray | None = None  # .npy files

    @property
    def types(self) -> list[str]:
        """DuckDB's name for each column's type; all VARCHAR for a text file."""
        return [str(kind) for kind in self.connection.sql("FROM input").types]

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        """The rows of a small result."""
        return run(self.connection, query)

    def label(self, position: int) -> str:
        """What messages call a column."""
        return self.names[position].strip() or f"column{position + 1}"


def numbered(width: int) -> list[str]:
    """Names for columns that have none."""
    return [f"column{i + 1}" for i in range(width)]


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def read_parquet(connection: DuckDBPyConnection, paths: Sequence[Path]) -> Table:
    """View Parquet files of one schema as one table, without loading them."""
    files = f"[{', '.join(map(path_literal, paths))}]"
    schema = f"SELECT name, file_name FROM parquet_schema({files})"
    if wide := connection.execute(f"{schema} WHERE precision > 38 LIMIT 1").fetchone():
        raise ValueError(
            f"Column {wide[0]!r} of {wide[1]} is a decimal type of over 38 digits, which would be "
            "written back rounded. Save it as text, or as a narrower type."
        )
    source = f"read_parquet({files}, hive_partitioning = false)"
    names = connection.sql(f"FROM {source}").columns
    renamed = ", ".join(f"{identifier(name)} AS c{i}" for i, name in enumerate(names))
    connection.execute(f"CREATE VIEW input AS SELECT {renamed} FROM {source}")
    return Table(connection, names)


def read_npy(connection: DuckDBPyConnection, path: Path) -> Table:
    """View a NumPy file that holds one row per point."""
    try:
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None
    if array.ndim not in (1, 2) or not np.can_cast(array.dtype, np.float64) or not array.size:
        raise ValueError(
            f"{path} holds {array.dtype} of shape {array.shape}. Save a 2-D array of real numbers "
            "of up to 64 bits, one row per point."
        )
    # DuckDB has no half precision and reads only this machine's byte order.
    dtype = {"?": "u1", "e": "f4"}.get(array.dtype.char) or array.dtype.newbyteorder("=")
    array = array.astype(dtype, copy=False).reshape(len(array), -1)
    connection.register("input", {f"c{i}": column for i, column in enumerate(array.T)})
    return Table(connection, numbered(array.shape[1]), array=array)
