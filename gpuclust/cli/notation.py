"""How a file spells its cells. A number may be 1234.5, 1234,5, 1,234.5 or 1.234,5."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from gpuclust.cli.sql import literal

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", ".")
"""Cells that stand for no value, in lower case."""

_BLANKS = " \t\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " '\u2019\u00a0\u202f"
_MINUS = "\u2212"


def _pattern(mark: str, grouped: bool) -> str:
    between = _GROUPING + _OTHER_MARK[mark] * grouped
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{between}][0-9]{{3}})+"
    return f"[-+{_MINUS}]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_GROUPED = {mark: re.compile(_pattern(mark, True)) for mark in ".,"}
_DECORATION = re.compile(r"[$€£¥%°()]|^'|-$|(?<=[0-9]) [^\W\d_]{1,3}$")


def is_missing(cell: str) -> bool:
    """Whether a cell stands for no value."""
    return cell.strip(_BLANKS).lower() in MISSING


def folded(text: str) -> str:
    """Text without the differences that typing makes: letter case, blanks, Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def looks_numeric(cell: str) -> bool:
    """Whether a person would call a cell a number, in any notation, with a unit or without."""
    bare = _DECORATION.sub("", cell.strip(_BLANKS)).strip(_BLANKS)
    return any(pattern.fullmatch(bare) for pattern in _GROUPED.values())


def _trimmed(column: str) -> str:
    return f"trim(replace({column}, chr(9), ' '))"


def missing(column: str) -> str:
    """SQL for `is_missing`."""
    markers = ", ".join(map(literal, MISSING))
    return f"({column} IS NULL OR lower({_trimmed(f'{column}::VARCHAR')}) IN ({markers}))"


class Notation(NamedTuple):
    """The decimal mark of a file, and whether the other mark groups its thousands."""

    mark: str = "."
    grouped: bool = False
    unsettled: bool = False  # the first rows do not show how 1.234 would be meant

    def number(self, column: str) -> str:
        """SQL for a text column as DOUBLE, NULL where a cell is no number in this notation."""
        cell = _trimmed(column)
        dropped = _OTHER_MARK[self.mark] + _GROUPING
        plain = f"translate({cell}, {literal(self.mark + _MINUS + dropped)}, '.-')"
        matches = f"regexp_full_match({cell}, {literal(_pattern(self.mark, self.grouped))})"
        careful = f"CASE WHEN {matches} THEN try_cast({plain} AS DOUBLE) END"
        # Nearly every cell is read by a cast alone, which costs a fraction of the pattern.
        # The cast would read 1_5 as 15.
        castable, quick = f"NOT contains({column}, '_')", column
        if self.mark == ",":
            castable += f" AND NOT contains({column}, '.')"
            quick = f"replace({column}, ',', '.')"
        number = f"coalesce(CASE WHEN {castable} THEN try_cast({quick} AS DOUBLE) END, {careful})"
        if self.unsettled:
            doubtful = f"regexp_full_match({cell}, '[-+]?[1-9][0-9]{{0,2}}[.][0-9]{{3}}')"
            return f"CASE WHEN NOT (contains({column}, '.') AND {doubtful}) THEN {number} END"
        return number


def choose_notation(
    cells: Iterable[tuple[str, str]], mark: str | None, semicolons: bool
) -> Notation:
    """The notation of ``(column name, cell)`` pairs; ``mark`` is the user's word on it.

    A cell such as 1,234 has two readings. It is read only if other cells settle which. So is
    1.234 in a file with ``semicolons``, which comes from where the dot may group thousands.
    """
    if mark is not None:
        return Notation(mark, grouped=True)
    names = {cell.strip(_BLANKS): name for name, cell in cells}
    dots, commas = ({*filter(_GROUPED[mark].fullmatch, names)} for mark in ".,")
    sure, both = {".": dots - commas, ",": commas - dots}, sorted(dots & commas)
    dot_may_group = semicolons and not sure["."] and "." in "".join(both)
    mark = "," if len(sure[","]) > len(sure["."]) or dot_may_group else "."
    other = _OTHER_MARK[mark]
    grouped = other in "".join(sure[mark])
    if not grouped and (cell := next((cell for cell in both if other in cell), None)):
        raise ValueError(
            f"Column {names[cell]!r} holds {cell!r}, where {other!r} may mark decimals or "
            "thousands. Give the file's decimal mark: --decimal . or --decimal ,"
        )
    return Notation(mark, grouped, unsettled=semicolons and not any(sure.values()))
