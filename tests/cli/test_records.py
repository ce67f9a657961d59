"""Quotes and line ends: every cell is read as it was written, or the file is refused."""

import csv
import io
import random

import pytest

from gpuclust.cli.reading import read_table
from gpuclust.cli.sql import connect

BODY = "1.5,2.5,a\n2.5,3.5,b\n3.5,1.5,c\n"
TOP = "x,y,note\n" + BODY


def read_cells(path, text, **options):
    path.write_bytes(text.encode())
    with connect() as connection:
        table = read_table(connection, path, **options)
        return [table.names, *([cell or "" for cell in row] for row in table.fetch("FROM input"))]


@pytest.mark.parametrize("seed", range(12))
def test_any_cells_under_any_line_ends(tmp_path, seed):
    rng = random.Random(seed)
    separator, place = ",;\t"[seed % 3], seed // 3 % 3
    parts = ["\n", "\r\n", "\r", '"', ",", ";", "\t", " ", "é", "=", "007", "\\", "#"]
    rows = [["x", "y"], *([f"{i}.5", f"{rng.random():.4f}"] for i in range(150))]
    text = ""
    for i, row in enumerate(rows):
        row.insert(place, "".join(rng.choices(parts, k=rng.choice([0, 1, 5]))) if i else "a\nnote")
        line = io.StringIO()
        csv.writer(line, delimiter=separator).writerow(row)
        text += line.getvalue()[:-2] + rng.choice(["\n", "\r\n", "\r"])
    assert read_cells(tmp_path / "in.csv", text, separator=separator) == rows


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "rest",
    [
        '1,2,"never closed\n' + BODY,
        '1,2, "never closed\n' + BODY,
        '1,2,"Big" Al\n' + BODY,
        '1,2,"Big" "Al"\n' + BODY,
        '1,2,"one\n' + BODY + '1,2,"another\n' + BODY,
        '1,2,"\n' + BODY + '1,2,"\n',
    ],
)
def test_a_stray_quote_loses_no_rows(tmp_path, rest, end):
    with pytest.raises(ValueError, match="Line 5 has a quote"):
        read_cells(tmp_path / "in.csv", TOP.replace("\n", end) + rest)


@pytest.mark.parametrize(("row", "cause"), [("1,2,3,4", "more than"), ('1,2,"Big" Al', "a quote")])
def test_lines_inside_a_cell_count_in_messages(tmp_path, row, cause):
    with pytest.raises(ValueError, match=f"Line 8 has {cause}"):
        read_cells(tmp_path / "in.csv", TOP + '1,2,"a\nb\nc"\n' + row)


def test_comments_and_empty_lines_are_no_rows_of_a_single_column(tmp_path):
    cells = read_cells(tmp_path / "in.csv", "x\n1.5\n# note\n2.5\n\n3.5\n")
    assert cells == [["x"], ["1.5"], ["2.5"], ["3.5"]]


@pytest.mark.parametrize("empty", ["", " ", '""'])
def test_an_empty_cell_of_a_single_column_can_keep_its_place(tmp_path, empty):
    text = f"x\n1.5\n# note\n2.5\n{empty}\n3.5\n\n"
    cells = read_cells(tmp_path / "in.csv", text, keep_empty=True)
    assert cells == [["x"], ["1.5"], ["2.5"], [""], ["3.5"]]


def test_a_stray_quote_in_the_header_loses_no_rows(tmp_path):
    with pytest.raises(ValueError, match="Line 1 has a quote"):
        read_cells(tmp_path / "in.csv", 'x,y,"note\n' + BODY + '1,2,"d"\n' + BODY)


def test_a_byte_order_mark_before_a_quoted_point(tmp_path):
    cells = read_cells(tmp_path / "in.csv", '\ufeff"a,b",1.5,2.5\nc,2.5,3.5\nd,3.5,1.5\n')
    assert cells[1] == ["a,b", "1.5", "2.5"]
