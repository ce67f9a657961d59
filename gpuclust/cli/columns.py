"""Which columns of a table are coordinates, and why the others are not."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuclust.cli.notation import Notation, choose_notation, is_missing, looks_numeric
from gpuclust.cli.table import Table

_SAMPLE_CELLS = 5_000
_SAMPLE_ROWS = 50
_NUMBER = re.compile(r"(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))(\[\d*\])?")
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _].*|index|idx|row|#"
    r"|unnamed: [\d.]+|__index_level_\d+__|__null_dask_index__)"
)
_CAMEL_ID_NAME = re.compile(r".*[a-z]I[Dd]")
_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_LABEL_NAME = re.compile(r"(?i:labels?|class|target|truth|cluster(_\d+)?)")


class Feature(NamedTuple):
    """A column to cluster on."""

    position: int
    name: str
    number: str  # SQL for its cells as numbers, NULL where a cell is none
    is_list: bool  # each cell is a vector, such as an embedding


class Choice(NamedTuple):
    """The part that each column plays."""

    features: list[Feature]
    truth: int | None  # position
    left_out: list[tuple[str, str]]  # name, reason
    notation: Notation


def _listing(table: Table) -> str:
    names = [repr(table.label(i)) for i in range(min(len(table.names), 20))]
    return ", ".join(names) + (", ..." if len(table.names) > 20 else "")


def _matches(table: Table, name: str) -> list[int]:
    """Columns of this very name; else of it in another letter case; else at this position."""
    labels = [table.label(i) for i in range(len(table.names))]
    name = name.strip()
    return (
        [i for i, label in enumerate(labels) if label == name]
        or [i for i, label in enumerate(labels) if label.casefold() == name.casefold()]
        or [i for i in range(len(labels)) if str(i + 1) == name]
    )


def find_column(table: Table, name: str) -> int:
    """The position of the column that the user means."""
    found = _matches(table, name)
    if not found:
        raise ValueError(f"There is no column {name!r}. The columns are {_listing(table)}.")
    if len(found) > 1:
        positions = " or ".join(str(i + 1) for i in found)
        raise ValueError(f"Several columns are named {name!r}. Give a position: {positions}.")
    return found[0]


def _find_columns(table: Table, names: Sequence[str]) -> list[int]:
    parts = (part for n in names for part in ([n] if _matches(table, n) else n.split(",")))
    return list(dict.fromkeys(find_column(table, part) for part in parts if part.strip()))


def _sample(table: Table, positions: list[int]) -> dict[int, list[str]]:
    """The filled cells of the first rows, as text."""
    if not positions:
        return {}
    cells = ", ".join(f"c{i}::VARCHAR" for i in positions)
    limit = max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(positions))
    columns = zip(*table.fetch(f"SELECT {cells} FROM input LIMIT {limit}"), strict=True)
    return {
        i: [cell.strip() for cell in column if cell is not None and not is_missing(cell)]
        for i, column in zip(positions, columns, strict=True)
    }


def _why_no_measure(name: str, cells: list[str], first: bool) -> str | None:
    """Why a numeric column names its rows or their classes, if it does."""
    if not cells or not all(re.fullmatch(r"-?[0-9]+([.,]0*)?", cell) for cell in cells):
        return None
    if _LABEL_NAME.fullmatch(name):
        return "labels"
    if _ID_NAME.fullmatch(name) or _CAMEL_ID_NAME.fullmatch(name) or (first and not name):
        return "ids"
    if first and len(cells) >= 5 and cells[0] in ("0", "1"):
        counting = [str(int(cells[0]) + i) for i in range(len(cells))]
        if cells == counting:
            return "row numbers"
    if any(re.fullmatch(r"0[0-9]+", cell) for cell in cells):
        return "codes with leading zeros"
    if any(re.fullmatch(r"-?[0-9]{16,}", cell) for cell in cells):
        return "codes of 16 digits or more"
    if all(map(_DATE.fullmatch, cells)):
        return "dates"
    return None


def _why_not_numeric(table: Table, position: int, cells: list[str]) -> str | None:
    """Why a text column is not one of numbers, spoiled or whole. Its top may be unlike the rest."""
    if cells and 2 * sum(map(looks_numeric, cells)) >= len(cells):
        return None
    column = f"c{position}"
    digits = f"count(*) FILTER (regexp_full_match({column}, ' *[-+]?[0-9]*[.,]?[0-9]+ *'))"
    [(numbers, filled)] = table.fetch(f"SELECT {digits}, count({column}) FROM input")
    if numbers and (2 * numbers >= filled or not cells):
        return None
    if numbers:
        return f"text, with numbers in {numbers:,} of {filled:,} cells"
    return "text" if filled else "empty"


def choose_columns(
    table: Table,
    wanted: Sequence[str] | None = None,
    truth: str | None = None,
    decimal: str | None = None,
) -> Choice:
    """Take the ``wanted`` columns, or else the numeric ones that hold no ids or labels."""
    if not table.fetch("SELECT 1 FROM input LIMIT 1"):
        raise ValueError("The table has no rows.")
    types = table.types
    truth_position = None if truth is None else find_column(table, truth)
    asked = None if wanted is None else _find_columns(table, wanted)
    if asked is not None and truth_position in asked:
        raise ValueError(f"Column {truth!r} is given both as --truth and among --columns.")
    scalar = [i for i, kind in enumerate(types) if kind == "VARCHAR" or _is_number(kind)]
    sample = _sample(table, scalar)

    def why_left_out(i: int) -> str | None:
        if i == truth_position:
            return "truth"
        if asked is not None:
            return None if i in asked else "not asked for"
        if types[i] == "VARCHAR" and (reason := _why_not_numeric(table, i, sample[i])):
            return reason
        if i not in sample:
            return None if _NUMBER.fullmatch(types[i]) else types[i].lower()
        return _why_no_measure(table.names[i].strip(), sample[i], i == 0)

    reasons = [why_left_out(i) for i in range(len(types))]
    left_out = [(table.label(i), reason) for i, reason in enumerate(reasons) if reason]
    used = [i for i, reason in enumerate(reasons) if not reason]
    if not used:
        found = ", ".join(f"{name!r} ({reason})" for name, reason in left_out[:20])
        raise ValueError(
            f"No column is left to cluster on: {found}. Give --columns or --separator."
        )
    cells = ((table.label(i), cell) for i in used if types[i] == "VARCHAR" for cell in sample[i])
    semicolons = table.separator == ";"
    notation = choose_notation(cells, decimal, semicolons)
    features = [_feature(table.label(i), i, types[i], notation) for i in used]
    return Choice(features, truth_position, left_out, notation)


def _is_number(kind: str) -> bool:
    return bool(_NUMBER.fullmatch(kind)) and not kind.endswith("]")


def _feature(name: str, position: int, kind: str, notation: Notation) -> Feature:
    column, is_list = f"c{position}", kind.endswith("]")
    if kind == "VARCHAR":
        return Feature(position, name, notation.number(column), False)
    if kind != "BOOLEAN" and not _NUMBER.fullmatch(kind):
        raise ValueError(f"Column {name!r} holds {kind.lower()} values, not numbers.")
    real = "FLOAT" if kind.startswith("FLOAT") else "DOUBLE"
    return Feature(position, name, f"{column}::{real}{'[]' if is_list else ''}", is_list)
