"""Where the table is in a text file, from its first lines: separator, header, titles, comments.

DuckDB's sniffer is not asked, because it prefers the split with the most columns and skips lines
that do not fit it: it reads ``1,5;2,5`` as three cells and drops the header, or rows, silently.
"""

import csv
import re
from collections import Counter
from typing import NamedTuple

from gpuclust.cli.notation import is_missing, looks_numeric

_HEAD_ROWS = 200
_ERROR_CELL = re.compile(r"#N/A|#[A-Z/0]+[!?]|#{3,}")  # of a spreadsheet

Row = list[str]


class Layout(NamedTuple):
    """How to read a text file, and how to write one like it."""

    separator: str
    width: int
    numeric: list[int]  # the columns that hold numbers at the top of the file
    header: Row | None = None
    titles: int = 0  # lines of text above the table
    skip: int = 0  # lines before the first point

    def is_point(self, row: Row) -> bool:
        """Whether most numeric columns hold a number or NA; with none, whether the row is full."""
        if not self.numeric:
            return len(row) >= self.width and _extent(row) >= max(
                self.width - 1, min(self.width, 2)
            )
        cells = [row[i] for i in self.numeric if i < len(row) and row[i].strip()]
        return 2 * sum(looks_numeric(c) or is_missing(c) for c in cells) > len(self.numeric)

    def is_whole_row(self, line: str) -> bool:
        """Whether a line is a row by itself, so that only a stray quote joins it to others."""
        row = line.rstrip("\r\n").split(self.separator)
        return len(row) == self.width and self.is_point(row)

    def is_comment(self, line: str) -> bool:
        """Whether a line is a comment, and not a row whose first cell is #N/A or #ff0000."""
        if not line.startswith("#"):
            return False
        row = line.split(self.separator)
        if 0 in self.numeric or row[0] + self.separator == "# ":
            return len(row) < self.width or not _ERROR_CELL.fullmatch(row[0].strip())
        is_whole = len(row) == self.width or '"' in line
        return not ((self.numeric and self.is_point(row)) or (is_whole and line[:2] != "# "))


def open_quote(line: int) -> ValueError:
    """The error for a quote that would swallow the rows below it."""
    return ValueError(
        f"Line {line} has a quote that opens a cell but does not end it. "
        'Put quotes around that cell, and double those inside it: "5"" pipe".'
    )


def _split(lines: list[str], separator: str) -> dict[int, Row]:
    """The first rows that hold anything, by the number of lines above each."""
    reader = csv.reader(lines, delimiter=separator)
    rows, above = {}, 0
    for row in reader:
        if _extent(row):
            rows[above] = row
        if len(rows) == _HEAD_ROWS:
            break
        above = reader.line_num
    return rows


def _extent(row: Row) -> int:
    """Cells up to the last that is filled."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def _filled(row: Row, positions: list[int]) -> Row:
    return [row[i].strip() for i in positions if i < len(row) and not is_missing(row[i])]


def _survey(lines: list[str], separator: str) -> tuple[tuple[int, int], Layout]:
    """How well a separator fits (rows split alike, then numbers), and the columns it gives."""
    rows = list(_split(lines, separator).values())
    [(width, alike)] = Counter(map(len, reversed(rows))).most_common(1) or [(0, 0)]
    tail = rows[len(rows) // 2 :][-20:]
    columns = ([looks_numeric(c) for row in tail for c in _filled(row, [i])] for i in range(width))
    numeric = [i for i, column in enumerate(columns) if 2 * sum(column) > len(column)]
    return (alike, len(numeric)), Layout(separator, width, numeric)


def _first_row(rows: dict[int, Row], lines: list[str], layout: Layout) -> int:
    """Where the table starts: a title is narrower than the table, or an empty line sets it off."""
    point = next((i for i, row in rows.items() if layout.is_point(row)), min(rows))
    above = {i: _filled(row, layout.numeric) for i, row in rows.items() if i < point}
    # A row with no word over the numbers may be a point with empty cells.
    worded = [i for i, cells in above.items() if not all(map(looks_numeric, cells))]
    gaps = (i for i in worded if i and not lines[i - 1].strip(layout.separator + " \r\n"))
    set_off, needed = max(gaps, default=0), min(_extent(rows[point]), layout.width)
    for i, cells in above.items():
        may_end_empty = len(rows[i]) >= needed and (
            (i == max(above) and _extent(rows[i]) > 1) or (cells and not worded)
        )
        if i >= set_off and (_extent(rows[i]) >= needed or may_end_empty):
            return i
    return point


def _is_header(first: Row, below: list[Row], numeric: list[int]) -> bool | None:
    """Whether the first row names the columns; None where it could be a point as well."""
    cells = _filled(first, numeric)
    numbers = [cell for cell in cells if looks_numeric(cell)]
    if not numbers:
        return True if cells or not numeric else None
    has_words = len(numbers) < len(cells)
    if not all(map(str.isdecimal, numbers)):
        return None if has_words else False
    # Columns may be named by whole numbers: 0, 1, 2 from pandas, or years.
    names = [int(cell) for cell in numbers]
    under = [cell for row in below for cell in _filled(row, numeric)]
    fractions = 2 * sum(cell.lstrip("-").isdecimal() for cell in under) < len(under)
    named = has_words or not first[0].strip()
    if len(names) > 1 and names == list(range(len(names))):
        if named or (fractions and len(names) > 2):
            return True
        return None if fractions or len(names) > 2 else False
    rising = len(names) > 1 and names == sorted(set(names))
    years = names[0] >= 1900 and names[-1] <= 2100
    return None if named or (rising and (fractions or years)) else False


def find_layout(lines: list[str], separator: str | None, header: bool | None) -> Layout:
    """Read a file's first lines. ``separator`` and ``header`` are the user's word, or None."""
    plain = [line for line in lines if not re.match(r"#[#\s]", line)]
    fits = [fit for mark in separator or "\t;|," if (fit := _survey(plain, mark))[1].width > 1]
    layout = max(fits or [_survey(plain, separator or " ")], key=lambda fit: fit[0])[1]
    if layout.width == 1:
        layout = layout._replace(separator=separator or ",")
    mark = layout.separator
    rows = _split(["\n" if layout.is_comment(line) else line for line in lines], mark)
    if not rows:
        raise ValueError("The file holds no rows.")
    start = _first_row(rows, lines, layout)
    first, below = rows[start], [row for i, row in rows.items() if i > start]
    titles = sum(bool(line.strip(mark + " \t\r\n")) for line in lines[:start])
    found = _is_header(first, below, layout.numeric)
    # numpy.savetxt writes the header as a comment.
    names = _split([lines[start - 1].removeprefix("# ")], mark).get(0, []) if start else []
    is_named = len(names) == len(first) and _is_header(names, [first, *below], layout.numeric)
    if is_named and not found and header is not False and layout.is_comment(lines[start - 1]):
        return layout._replace(header=names, width=len(names), titles=titles - 1, skip=start)
    if header is None and found is None:
        raise ValueError(
            f"Line {start + 1} ({mark.join(first)[:60]!r}) may name the columns or be a point. "
            "Give --header or --no-header."
        )
    if header is None and not found and start > min(rows):
        raise ValueError(
            f"Line {start + 1} has {len(first)} cells, and no line above it names as many columns. "
            "Mend the header, give --separator, or give --no-header to skip the lines above."
        )
    layout = layout._replace(width=max(layout.width, len(first)), titles=titles, skip=start)
    if not (found if header is None else header):
        return layout
    height = 1 + sum(len(re.findall(r"\r\n?|\n", cell)) for cell in first)
    if any(map(layout.is_whole_row, lines[start + 1 : start + height - 1])):
        raise open_quote(start + 1)
    return layout._replace(header=first + [""] * (layout.width - len(first)), skip=start + height)
