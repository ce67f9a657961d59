"""A text file as a table. Python decodes it, and DuckDB parses it."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import duckdb

from gpuclust.cli.files import naming, scratch_folder
from gpuclust.cli.layout import Layout, find_layout, open_quote
from gpuclust.cli.sql import literal, path_literal, run
from gpuclust.cli.table import BYTE_ORDER_MARK, Table, counted, numbered

_LONGEST_ROW = 2_000_000  # DuckDB's
_HEAD_CHARACTERS = 2**20


def _copy_rows(lines: Iterable[str], layout: Layout, keep_empty: bool, out: TextIO) -> Counter[str]:
    """End each row with a line feed, and blank the lines that are no rows. Count what was met.

    DuckDB refuses mixed line ends, cuts cells at a comment sign, and drops all that follows a
    quote that is never closed.
    """
    mark, inside = re.escape(layout.separator), '[^"]*+(?:""[^"]*+)*+'
    ends_in_quotes = re.compile(f'(?:(?: ?"{inside}" *?|(?! ?")[^{mark}]*+){mark})*+ ?"{inside}')
    blank, met = layout.separator + ' \t"', Counter[str]()
    held: list[str] = []  # lines since the last row: an empty row is kept only if a row follows
    numbered_lines = enumerate(lines, layout.skip + 1)
    out.write("\n" * layout.skip)
    for number, line in numbered_lines:
        row = line.rstrip("\r\n")
        is_empty = not row.strip(blank) and row.count('"') % 2 == 0
        if is_empty or (row[0] == "#" and layout.is_comment(row)):
            kind = "comment line" if row[:1] == "#" else "empty row" if row.strip(" ") else ""
            held.append('""\n' if keep_empty and kind == "empty row" else "\n")
            met[kind] += 1
            continue
        if '"' in row and ends_in_quotes.fullmatch(row):
            span = [line]
            for _, line in islice(numbered_lines, _LONGEST_ROW):
                span.append(line)
                if not ends_in_quotes.fullmatch('"' + line):
                    break
            else:
                raise open_quote(number)
            if all(map(layout.is_whole_row, span)):  # as with ditto marks
                raise open_quote(number)
            row = "".join(span).rstrip("\r\n")
            met["line break"] += 1
        if held:
            out.writelines(held)
            met["empty row"] -= held.count('""\n')
            held.clear()
        out.write(row + "\n")
    return met


def _load(
    connection: duckdb.DuckDBPyConnection, path: Path, layout: Layout, parallel: bool
) -> None:
    types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(layout.width))
    try:
        run(
            connection,
            f"""CREATE TABLE input AS FROM read_csv(
                {path_literal(path)}, auto_detect = false, columns = {{{types}}}, header = false,
                delim = {literal(layout.separator)}, quote = '"', escape = '"', new_line = '\\n',
                skip = {layout.skip}, null_padding = true, parallel = {parallel},
                hive_partitioning = false)""",
        )
    except duckdb.Error as error:
        cause = r"(?s)Line: (\d+).*(unterminated quote|Expected Number of Columns)"
        if not (found := re.search(cause, str(error))):
            raise
        if "quote" in found[2]:
            raise open_quote(int(found[1])) from None
        raise ValueError(
            f"Line {found[1]} has more than the table's {counted(layout.width, 'cell')}. "
            f"A cell that holds {layout.separator!r} needs quotes."
        ) from None


def read_text(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
    keep_empty: bool = False,
) -> Table:
    """Load a text file with every cell as text, so that 007 and 1.50 can be written back.

    With ``keep_empty``, a row of only separators keeps its place among the rows.
    """
    csv.field_size_limit(_LONGEST_ROW)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with scratch_folder() as folder:
        copy = folder / "rows.csv"
        try:
            with (
                opener(path, "rt", encoding=encoding, newline="") as file,
                naming(f"Cannot copy {path} to the temporary folder {folder.parent} (TMPDIR)"),
                copy.open("w", encoding="utf-8", newline="") as out,
            ):
                top = file.readline()
                head = [top.removeprefix(BYTE_ORDER_MARK), *file.readlines(_HEAD_CHARACTERS)]
                layout = find_layout(head, separator, header)
                met = _copy_rows(chain(head[layout.skip :], file), layout, keep_empty, out)
        except UnicodeError:
            raise ValueError(
                f"{path} is not {encoding.upper()} text. Save it as UTF-8, or give --encoding."
            ) from None
        except (csv.Error, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is cut short, or is not a table of text: {error}.") from None
        # DuckDB's parallel reader cannot pad short rows in a file with line breaks inside quotes.
        _load(connection, copy, layout, parallel=not met["line break"])
    notes = [f"{counted(layout.titles, 'line')} above the table"] if layout.titles else []
    notes += [counted(met[kind], kind) for kind in ("comment line", "empty row") if met[kind]]
    names = layout.header or numbered(layout.width)
    return Table(connection, names, tuple(notes), layout.separator, top[:1] == BYTE_ORDER_MARK)
