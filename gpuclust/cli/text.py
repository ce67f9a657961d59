"""A text file as a table. Python decodes it and checks its lines, and DuckDB parses it."""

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
    """Write only the rows, checked, each with a line feed. Count what else was met.

    DuckDB refuses mixed line ends, cuts cells at a comment sign, drops all that follows a quote
    that is never closed, and counts a row of several lines as one in its errors.
    """
    separator, width = layout.separator, layout.width
    mark = re.escape(separator)
    start, end = ('"', '"') if separator == " " else (' ?"', '" *')  # of a quoted cell
    opened = f'{start}[^"]*+(?:""[^"]*+)*+'
    cell, surplus = f"(?:{opened}{end}|(?!{start})[^{mark}]*+)", f"(?:{mark}(?:{start}{end})?)*"
    is_open = re.compile(f"(?:{cell}{mark})*+{opened}").fullmatch
    fits = re.compile(f"(?:{cell}{mark}){{0,{width - 1}}}+{cell}{surplus}").fullmatch
    met, held = Counter[str](), 0  # an empty row is kept only if a row follows
    numbered_lines = enumerate(lines, layout.skip + 1)
    for number, line in numbered_lines:
        row = line.rstrip("\r\n")
        is_empty = not row.strip(separator + ' \t"') and row.count('"') % 2 == 0
        if is_empty or (row[0] == "#" and layout.is_comment(row)):
            has_cells = row.strip(" ") or width == 1  # a single column needs no separator
            kind = "comment line" if row[:1] == "#" else "empty row" if has_cells else ""
            met[kind], held = met[kind] + 1, held + (keep_empty and kind == "empty row")
            continue
        if ('"' in row or row.count(separator) >= width) and not fits(row):
            span = [line]
            for _, line in islice(numbered_lines, _LONGEST_ROW if is_open(row) else 0):
                span.append(line)
                if not is_open('"' + line):
                    break
            row = "".join(span).rstrip("\r\n")
            is_ditto = len(span) > 1 and all(map(layout.is_whole_row, span))
            if is_ditto or not is_open(f'{row}{separator}"'):  # a sound row can take a further cell
                raise open_quote(number)
            if not fits(row):
                raise ValueError(
                    f"Line {number} has more than the table's {counted(width, 'cell')}. "
                    f"A cell that holds {separator!r} needs quotes."
                )
            met["line break"] += 1
        if held:
            out.write('""\n' * held)
            met["empty row"], held = met["empty row"] - held, 0
        out.write(row + "\n")
    return met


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
        types = ", ".join(f"c{i}: 'VARCHAR'" for i in range(layout.width))
        # DuckDB's parallel reader cannot pad short rows in a file with line breaks inside quotes.
        query = f"""CREATE TABLE input AS FROM read_csv(
            {path_literal(copy)}, auto_detect = false, columns = {{{types}}}, header = false,
            delim = {literal(layout.separator)}, quote = '"', escape = '"', new_line = '\\n',
            null_padding = true, parallel = {not met["line break"]}, hive_partitioning = false)"""
        run(connection, query)
    notes = [f"{counted(layout.titles, 'line')} above the table"] if layout.titles else []
    notes += [counted(met[kind], kind) for kind in ("comment line", "empty row") if met[kind]]
    names = layout.header or numbered(layout.width)
    return Table(connection, names, tuple(notes), layout.separator, top[:1] == BYTE_ORDER_MARK)
