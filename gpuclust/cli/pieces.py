"""Parquet files as pieces that one task can read, and write again with their clusters."""

import glob
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from dask.utils import natural_sort_key
from duckdb import DuckDBPyConnection

from gpuclust.cli import output
from gpuclust.cli.columns import Choice, Feature
from gpuclust.cli.points import EmptyColumn, NoCompleteRow, read_cells, read_truth, select_rows
from gpuclust.cli.sql import connect, identifier, path_literal
from gpuclust.cli.table import PARQUET_SUFFIXES, Table, counted

PIECE_BYTES = 1 << 25
"""Row groups are gathered into a piece until it holds this much, at 8 bytes a value."""


class Piece(NamedTuple):
    """Whole row groups of one file."""

    path: Path
    start: int
    stop: int
    name: Path  # of its output, within the output folder


class Reading(NamedTuple):
    """How every piece is read."""

    names: list[str]
    choice: Choice
    owners: list[Feature]  # per coordinate
    skip_incomplete: bool


class Written(NamedTuple):
    """What the summary needs of a piece."""

    sizes: np.ndarray  # of the noise, and then of each cluster
    labels: np.ndarray  # of the clustered rows that are scored
    truth: np.ma.MaskedArray
    shown_labels: np.ndarray  # of those that are described or plotted
    shown_rows: np.ndarray


def find_files(pattern: str) -> tuple[Path, list[Path]]:
    """The folder that holds them all, and the Parquet files that a path or a glob means."""
    given = Path(os.path.abspath(pattern))
    named, matches = given, [given]
    if not given.exists():
        spelled = takewhile(lambda part: glob.escape(part) == part, Path(pattern).parts)
        named = Path(os.path.abspath(Path(*spelled)))
        matches = [Path(os.path.abspath(path)) for path in glob.glob(pattern, recursive=True)]
    folders, seen = [], set[Path]()
    for match in matches:
        folders.append(match if match.is_dir() else match.parent)
        for path in match.rglob("*") if match.is_dir() else [match]:
            # Writers keep their metadata and unfinished work under such names.
            if not any(part[0] in "._" for part in path.parts[len(named.parts) :]):
                seen.add(path)
    if links := sorted(p for p in seen - set(matches) if p.is_symlink() and not p.is_file()):
        raise ValueError(
            f"{links[0]} links to a folder or to nothing. Remove it, or give a glob that names it."
        )
    files = {path for path in seen if path.is_file()}
    found = {path for path in files if path.suffix.lower() in PARQUET_SUFFIXES}
    if not found:
        raise ValueError(
            f"{pattern} names no Parquet file (.parquet or .pq). A folder, a glob, --workers, "
            "--scheduler and --max-vertices take only those."
        )
    if others := files - found:
        message = f"Left out {counted(len(others), 'file')} not named .parquet or .pq"
        warnings.warn(f"{message}, such as {min(others)}.", stacklevel=2)
    return Path(os.path.commonpath(folders)), sorted(found, key=lambda p: natural_sort_key(str(p)))


def split_file(connection: DuckDBPyConnection, path: Path, root: Path) -> list[Piece]:
    """The pieces of a file; none if it has no rows."""
    groups = connection.execute(
        f"""SELECT any_value(row_group_num_rows), 8 * sum(num_values)
            FROM parquet_metadata({path_literal(path)})
            GROUP BY row_group_id ORDER BY row_group_id"""
    ).fetchall()
    edges, held = [0], PIECE_BYTES
    for n_rows, size in (group for group in groups if group[0]):
        if held >= PIECE_BYTES:
            edges, held = [*edges, edges[-1]], 0
        edges[-1] += n_rows
        held += size
    name, count = path.relative_to(root), len(edges) - 1
    stems = [name.stem] if count == 1 else [f"{name.stem}.{i:05}" for i in range(count)]
    return [Piece(path, edges[i], edges[i + 1], name.with_stem(stems[i])) for i in range(count)]


def check_schemas(table: Table, choice: Choice, paths: Sequence[Path]) -> None:
    """Refuse a file that would lose a column or its precision if read as the first one is."""
    for path in paths[1:]:
        own = table.connection.sql(f"FROM {_source(path)}")
        types = dict(zip(own.columns, map(str, own.types), strict=True))
        if odd := sorted(set(types) ^ set(table.names)):
            raise ValueError(f"Only one of {paths[0]} and {path} has the column {odd[0]!r}.")
        for feature in choice.features:
            first, other = table.types[feature.position], types[table.names[feature.position]]
            is_widened = feature.sql.endswith("::DOUBLE") and other != "VARCHAR"
            if other != first and not is_widened:
                raise ValueError(
                    f"Column {feature.name!r} is {first} in {paths[0]} and {other} in {path}. "
                    "Write the files with one schema."
                )


def coordinate_owners(table: Table, choice: Choice) -> list[Feature]:
    """The column of each coordinate: one of lists gives as many as its first list holds."""
    owners = []
    for feature in choice.features:
        length = f"len({feature.sql})" if feature.kind == "list" else "1"
        found = table.fetch(f"SELECT {length} FROM input WHERE {length} > 0 LIMIT 1")
        if not found:
            raise ValueError(f"Column {feature.name!r} is empty. Give --columns without it.")
        owners += [feature] * found[0][0]
    return owners


def _source(path: Path, options: str = "") -> str:
    return f"read_parquet({path_literal(path)}, hive_partitioning = false{options})"


@contextmanager
def _open(piece: Piece, names: list[str]) -> Iterator[Table]:
    columns = ", ".join(f"{identifier(name)} AS c{i}" for i, name in enumerate(names))
    with connect() as connection:
        connection.execute(
            f"""SET threads = 1; CREATE VIEW input AS SELECT {columns}
                FROM {_source(piece.path, ", file_row_number = true")}
                WHERE file_row_number >= {piece.start} AND file_row_number < {piece.stop}"""
        )
        yield Table(connection, names)


def _points(table: Table, piece: Piece, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates of the complete rows, and which those are."""
    try:
        points = select_rows(table, read_cells(table, reading.choice), reading.skip_incomplete)
        return points.numbers, points.kept
    except ValueError as error:
        # A whole table with no complete row is an error. One piece of it may well have none.
        if reading.skip_incomplete and isinstance(error, NoCompleteRow):
            return np.empty((0, len(reading.owners))), np.zeros(piece.stop - piece.start, bool)
        origin = f", counting from its row {piece.start + 1:,}" if piece.start else ""
        raise ValueError(f"In {piece.path}{origin}: {error}") from None


def read_piece(piece: Piece, reading: Reading) -> np.ndarray:
    """The coordinates of a piece's complete rows."""
    with _open(piece, reading.names) as table:
        return _points(table, piece, reading)[0]


def _truth(table: Table, position: int | None, n_rows: int) -> np.ma.MaskedArray:
    try:
        if position is not None:
            return read_truth(table, position)
    except EmptyColumn:  # other pieces may have values
        pass
    return np.ma.masked_all(n_rows, np.uint64)


def write_piece(
    piece: Piece, reading: Reading, labels: np.ndarray, folder: Path, shares: tuple[float, float]
) -> Written:
    """Write a piece with the ``labels`` of its complete rows, and sample those.

    ``shares`` are those to score, and to describe or plot.
    """
    with _open(piece, reading.names) as table:
        rows, complete = _points(table, piece, reading)
        output.write_table(table, reading.choice, complete, labels, piece.path, folder / piece.name)
        truth = _truth(table, reading.choice.truth, len(complete))[complete]
    draws = np.random.default_rng(list(os.fsencode(piece.name))).random(len(labels))
    scored, shown = draws < shares[0], draws < shares[1]
    return Written(
        np.bincount(labels + 1), labels[scored], truth[scored], labels[shown], rows[shown]
    )
