"""Which columns of a table are clustered on, and why the others are not."""

import re
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from gpuclust.cli.notation import Notation, choose_notation, folded, is_missing, looks_numeric
from gpuclust.cli.roles import why_no_category, why_no_measure
from gpuclust.cli.table import Table

_SAMPLE_CELLS = 5_000
_SAMPLE_ROWS = 50
_NUMBER = r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]*\)"
_WORDS = ("VARCHAR", "BOOLEAN")
_SCALAR = re.compile("|".join([_NUMBER, *_WORDS]))
_LIST = re.compile(rf"({_NUMBER})\[\d*\]")
_MOST_CATEGORIES = 1_000
_ROWS_PER_CATEGORY = 3  # at least, on average; names and notes have fewer

Kind = Literal["number", "list", "category"]
"""Each cell of a list is a vector, such as an embedding."""


class Feature(NamedTuple):
    """A column to cluster on."""

    position: int
    name: str
    kind: Kind
    sql: str  # for its cells; NULL where a cell should be a number and is none


class Choice(NamedTuple):
    """The part that each column plays."""

    features: list[Feature]
    truth: int | None  # position
    left_out: list[tuple[str, str]]  # name, reason
    notation: Notation

    def of_kind(self, *kinds: Kind) -> list[Feature]:
        """Some of the features."""
        return [feature for feature in self.features if feature.kind in kinds]

    def without_categories(self, reason: str) -> "Choice":
        """The choice of the numbers alone."""
        dropped = [(feature.name, reason) for feature in self.of_kind("category")]
        return self._replace(
            features=self.of_kind("number", "list"), left_out=self.left_out + dropped
        )


def _listing(table: Table) -> str:
    names = [repr(table.label(i)) for i in range(min(len(table.names), 20))]
    return ", ".join(names) + (", ..." if len(table.names) > 20 else "")


def _named(table: Table, name: str) -> list[int]:
    """Columns of this very name; else of it in another letter case."""
    labels, name = list(map(table.label, range(len(table.names)))), name.strip()
    exact = [i for i, label in enumerate(labels) if label == name]
    return exact or [i for i, label in enumerate(labels) if folded(label) == folded(name)]


def _matches(table: Table, name: str) -> list[int]:
    """Columns of this name; else the one at this position."""
    return _named(table, name) or [i for i in range(len(table.names)) if str(i + 1) == name.strip()]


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


def _sample(table: Table, among: Container[int]) -> dict[int, list[str]]:
    """The filled cells of the first rows, as text, for the columns of text or plain numbers."""
    if not table.fetch("SELECT 1 FROM input LIMIT 1"):
        raise ValueError("The table has no rows.")
    positions = [
        i for i, type_ in enumerate(table.types) if i in among and _SCALAR.fullmatch(type_)
    ]
    if not positions:
        return {}
    cells = ", ".join(f"c{i}::VARCHAR" for i in positions)
    limit = max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(positions))
    columns = zip(*table.fetch(f"SELECT {cells} FROM input LIMIT {limit}"), strict=True)
    return {
        i: [cell.strip() for cell in column if cell is not None and not is_missing(cell)]
        for i, column in zip(positions, columns, strict=True)
    }


def _judge_text(table: Table, position: int, cells: list[str]) -> tuple[Kind, str | None]:
    """What a column of text or booleans holds, and why that is of no use. Its top may mislead."""
    if cells and 2 * sum(map(looks_numeric, cells)) >= len(cells):
        return "number", None
    [(values, filled, numbers)] = table.fetch(
        f"""SELECT count(DISTINCT lower(trim(cell))), sum(n),
                sum(n) FILTER (regexp_full_match(cell, ' *[-+]?[0-9]*[.,]?[0-9]+ *'))
            FROM (SELECT c{position}::VARCHAR AS cell, count(*) AS n FROM input GROUP BY cell)
            WHERE trim(cell) <> ''"""
    )
    if numbers and (2 * numbers >= filled or not cells):
        return "number", None
    if values < 2:
        return "category", "one value" if values else "empty"
    if values <= min(_MOST_CATEGORIES, filled / _ROWS_PER_CATEGORY):
        return "category", None
    return (
        "category",
        f"text, with numbers in {numbers:,} of {filled:,} cells" if numbers else "text",
    )


def _judge(table: Table, i: int, type_: str, cells: list[str]) -> tuple[Kind, str | None]:
    """What column ``i`` holds, and why it is not used unless it is asked for."""
    if not _SCALAR.fullmatch(type_):
        return ("list", None) if _LIST.fullmatch(type_) else ("number", type_.lower())
    name = table.names[i].strip()
    if type_ in _WORDS:
        # A name that settles it saves counting a million different ids.
        reason = why_no_category(name, cells)
        if reason and cells and not any(map(looks_numeric, cells)):
            return "category", reason
        kind, useless = _judge_text(table, i, cells)
        if kind == "category":
            return kind, reason or useless
    return "number", why_no_measure(name, cells, i == 0)


def choose_columns(
    table: Table,
    wanted: Sequence[str] | None = None,
    truth: str | None = None,
    decimal: str | None = None,
    no_categories: str | None = None,
) -> Choice:
    """Take the ``wanted`` columns, or else those that hold no ids, labels or free text.

    ``no_categories`` is the reason, if only numbers can be used.
    """
    truth_position = None if truth is None else find_column(table, truth)
    asked = None if wanted is None else _find_columns(table, wanted)
    if asked is not None and truth_position in asked:
        raise ValueError(f"Column {truth!r} is given both as --truth and among --columns.")
    candidates = set(range(len(table.names)) if asked is None else asked) - {truth_position}
    sample = _sample(table, candidates)
    used: dict[int, Kind] = {}
    left_out = []
    for i, type_ in enumerate(table.types):
        if i not in candidates:
            left_out.append((table.label(i), "truth" if i == truth_position else "not asked for"))
            continue
        kind, reason = _judge(table, i, type_, sample.get(i, []))
        if kind == "category" and no_categories:
            kind, reason = "number", reason or no_categories
        if reason and asked is None:
            left_out.append((table.label(i), reason))
        elif kind == "category" and (reason or "").startswith(("text", "empty")):
            raise ValueError(
                f"Column {table.label(i)!r} holds neither numbers nor categories that recur "
                f"({reason}). Give --columns without it."
            )
        else:
            used[i] = kind
    if not used:
        found = ", ".join(f"{name!r} ({reason})" for name, reason in left_out[:20])
        raise ValueError(
            f"No column is left to cluster on: {found}. Give --columns or --separator."
        )
    features, notation = _features(table, used, sample, decimal)
    return Choice(features, truth_position, left_out, notation)


def match_columns(
    table: Table, fitted: Sequence[tuple[str, Kind]], truth: str | None, decimal: str | None
) -> Choice:
    """The columns with the names of ``fitted``, in that order, read as they were for the fit."""
    used: dict[int, Kind] = {}
    for name, kind in fitted:
        free = [i for i in _named(table, name) if i not in used]
        if not free:
            raise ValueError(
                f"The model needs the column {name!r}. The columns are {_listing(table)}."
            )
        used[free[0]] = kind
    features, notation = _features(table, used, _sample(table, used), decimal)
    features = [f._replace(name=name) for f, (name, _) in zip(features, fitted, strict=True)]
    return Choice(features, None if truth is None else find_column(table, truth), [], notation)


def _features(
    table: Table, kinds: dict[int, Kind], sample: dict[int, list[str]], decimal: str | None
) -> tuple[list[Feature], Notation]:
    types = table.types
    spelled = [i for i, kind in kinds.items() if kind == "number" and types[i] == "VARCHAR"]
    cells = ((table.label(i), cell) for i in spelled for cell in sample[i])
    notation = choose_notation(cells, decimal, table.separator == ";")

    def sql(i: int, kind: Kind) -> str:
        if not (_LIST if kind == "list" else _SCALAR).fullmatch(types[i]):
            needed = "lists of numbers" if kind == "list" else "numbers or categories"
            raise ValueError(
                f"Column {table.label(i)!r} holds {types[i].lower()} values, not {needed}."
            )
        if kind == "category":
            return f"replace(c{i}::VARCHAR, chr(0), '')"  # fixed-width exports pad with NUL
        real = "FLOAT" if types[i].startswith("FLOAT") else "DOUBLE"
        cast = f"c{i}::{real}{'[]' if kind == 'list' else ''}"
        return notation.number(f"c{i}") if types[i] == "VARCHAR" else cast

    return [Feature(i, table.label(i), kind, sql(i, kind)) for i, kind in kinds.items()], notation
