"""Files as people save them give the clean file's points, or a message that names the cause."""

import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from gpuclust.cli.columns import choose_columns
from gpuclust.cli.points import read_cells, select_rows
from gpuclust.cli.reading import read_table
from gpuclust.cli.sql import connect

POINTS = [[1.5, -2.25], [0.125, 1234.5], [3.0, 0.5], [7.75, 2.0]]
BODY = "1.5,-2.25\n0.125,1234.5\n3.0,0.5\n7.75,2.0\n"
CLEAN = "x,y\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.csv", columns=None, decimal=None, skip=False, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with connect() as connection:
            table = read_table(connection, path, **options)
            choice = choose_columns(table, columns, None, decimal)
            rows = select_rows(table, read_cells(table, choice), skip).numbers
        return np.array(rows), [f.name for f in choice.features], dict(choice.left_out)

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "decimal commas and thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands set off by a space": EUROPEAN.replace("1234,5", "1\u00a0234,5"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "title": "Survey\n" + CLEAN,
    "padded title": "Survey,\n,\n" + CLEAN,
    "title with a comma": "Survey, 2024\n\n" + CLEAN,
    "title above decimal commas": "Survey, 2024\n" + EUROPEAN,
    "title of two lines in Windows": '"Survey\n2024",\r\n\r\n' + CLEAN.replace("\n", "\r\n"),
    "title that starts with a quote": '"Big" survey\n' + CLEAN,
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "very long cell": "x,y,note\n" + BODY.replace("\n", "," + "z" * 200_000 + "\n", 1),
    "long codes": "x,y,card\n" + BODY.replace("\n", ",4111111111111111111\n"),
    "dates as digits": "x,y,day\n" + BODY.replace("\n", ",20240131\n"),
    "line break in a cell": 'x,y,"a\nb"\n' + BODY.replace("\n", ',"c\nd"\n'),
    "text that holds other separators": "x,y,tags\n" + BODY.replace("\n", ",1;2;3;a|b\n"),
    "text that starts like a comment": "tag,x,y\n#a," + BODY.replace("\n", "\n#b,", 3),
    "comments": '# made by a, b, "c\n#v2\n'
    + CLEAN.replace("\n3", '\n# a,b,c,"d\n#9.5,1\n3')
    + "# end",
    "comment as wide as the table": "# made by a, b\n" + CLEAN,
    "many comments": "# a;b\n" * 300 + CLEAN,
    "comments beside text": "# a,b,c\nn,x,y\na," + BODY.replace("\n", "\n# a,b,c\n#z\nb,", 3),
    "header as a comment": "# Survey of 2024\n# " + CLEAN,
    "column named #": "#,x,y\n" + "".join(f"{i},{x},{y}\n" for i, (x, y) in enumerate(POINTS)),
    "a separator after some rows": CLEAN.replace("5\n", "5,\n", 1),
    "quoted empty row": CLEAN.replace("\n3", '\n"",""\n3'),
    "empty last cells left off": "x,y,note\n" + BODY.replace("\n", ",late\n", 1),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_forms_of_a_file_give_its_points(read, content):
    rows, names, _ = read(content)
    assert rows.tolist() == POINTS
    assert names == ["x", "y"]


@pytest.mark.parametrize("content", [BODY, "\ufeff" + BODY, EUROPEAN.removeprefix("x;y\n")])
def test_without_a_header_the_first_row_is_a_point(read, content):
    rows, names, _ = read(content)
    assert rows.tolist() == POINTS
    assert names == ["column1", "column2"]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("name", ["in.txt", "in.txt.gz"])
@pytest.mark.parametrize("named", [True, False])
def test_what_numpy_saves(read, tmp_path, separator, name, named):
    header = "Survey of three towns" + f"\nx{separator}y" * named
    np.savetxt(
        tmp_path / name, POINTS, delimiter=separator, header=header, footer="the end, at last"
    )
    rows, names, _ = read(None, name)
    assert (rows.tolist(), names) == (POINTS, ["x", "y"] if named else ["column1", "column2"])


@pytest.mark.parametrize("content", [gzip.compress(CLEAN.encode())[:-12], CLEAN])
def test_a_damaged_gzip_file_is_refused(read, content):
    with pytest.raises(ValueError, match="cut short, or is not a table of text"):
        read(content, "in.csv.gz")


REFUSED = {
    "stray cell": (CLEAN.replace("0.5", "oops"), "Row 3 of column 'y' holds 'oops'"),
    "stray decimal comma": (CLEAN.replace("0.5", '"0,5"'), "Row 3 of column 'y' holds '0,5'"),
    "late stray cell": (CLEAN + BODY * 2000 + "1,#REF!\n", "Row 8005 of column 'y' holds '#REF!'"),
    "error that starts a line": (
        CLEAN.replace("3.0", "#REF!"),
        "Row 3 of column 'x' holds '#REF!'",
    ),
    "marker that starts a line": (CLEAN.replace("3.0", "#N/A"), "Row 3 of column 'x' has no value"),
    "years over counts": ("2019,2020\n5,7\n8,3\n", "--header or --no-header"),
    "infinity": (CLEAN.replace("0.5", "inf"), "Row 3 of column 'y' holds 'inf'"),
    "units": ("x,y\n1.5,$2\n2.5,$3\n", r"Row 1 of column 'y' holds '\$2'.*no unit"),
    "empty cell": (CLEAN.replace("0.5", ""), "Row 3 of column 'y' has no value.*--skip-incomplete"),
    "marker": (CLEAN.replace("1.5", "NA"), "Row 1 of column 'x' has no value"),
    "comma of two meanings": ('x,y\n1.5,"1,234"\n2,7\n', "'1,234'.*--decimal"),
    "dot of two meanings": ("x;y\n1;1.234\n2;950\n", r"'1\.234'.*--decimal"),
    "years or a point": ("name,2019,2020\na,1.5,2.5\nb,0.5,3.5\n", "--header or --no-header"),
    "spoiled first row": (BODY.replace("1.5", "oops"), "--header or --no-header"),
    "header narrower than the rows": ("x\n1,5\n2,5\n3,5\n", "Line 2 has 2 cells"),
    "one cell too many": (CLEAN + "1,2,3\n", "Line 6 has more than the table's 2 cells"),
    "two cells too many": (CLEAN + "1,2,3,4\n", "Line 6 has more than"),
    "a far cell in Windows": (
        'x,y,n\r\n1.5,2,"a\nb"\r\n2.5,3,c,,d\r\n3.5,1,e\r\n',
        "more than the",
    ),
    "underscore": (CLEAN.replace("0.5", "1_5"), "Row 3 of column 'y' holds '1_5'"),
    "late dot of two meanings": ("x;y\n" + "11;22\n" * 3000 + "1.234;5\n", r"'1\.234'.*--decimal"),
    "names or no values": ("NA,NA\n" + BODY, "--header or --no-header"),
    "totals": ("x,y\n" + "1.5,2\n" * 12 + "18,24\n", "Row 13, the last, holds the totals"),
    "only text": ("a,b\nc,d\ne,f\n", r"No column is left.*'a' \(text\)"),
    "only a header": ("x,y\n", "no rows"),
    "nothing": ("", "no rows"),
    "another encoding": (CLEAN.replace("x", "größe").encode("latin-1"), "not UTF-8.*--encoding"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x\n"1,234"\n5\n', {"decimal": "."}, [[1234], [5]]),
        ('x\n"1,234"\n5\n', {"decimal": ","}, [[1.234], [5]]),
        ("x\n1,5\n2,5\n", {"separator": ";"}, [[1.5], [2.5]]),
        ("2019,2020\n1.5,2.5\n", {"header": True}, [[1.5, 2.5]]),
        ("2019,2020\n1.5,2.5\n", {"header": False}, [[2019, 2020], [1.5, 2.5]]),
        (CLEAN.replace("x", "ß").encode("latin-1"), {"encoding": "latin-1"}, POINTS),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, POINTS),
        (CLEAN.replace("x", "€").encode("cp1252"), {"encoding": "cp1252"}, POINTS),
        (CLEAN + "4,\n", {"skip": True}, POINTS),
    ],
)
def test_an_option_settles_the_doubt(read, content, options, expected):
    assert read(content, **options)[0].tolist() == expected


@pytest.mark.parametrize("top", ["x,y,note\n\n,,a\n", "1.5,,\n"])
def test_an_incomplete_first_row_is_no_title_or_header(read, top):
    with pytest.raises(ValueError, match=r"Row 1 of .* \(1 incomplete row of 5\)"):
        read(top + BODY.replace("\n", ",b\n"))


def test_a_decimal_that_would_be_rounded_is_refused(read, tmp_path):
    pd.DataFrame({"x": [1.5], "wei": [Decimal("1" * 45)]}).to_parquet(tmp_path / "in.parquet")
    with pytest.raises(ValueError, match=r"'wei'.*over 38 digits"):
        read(None, "in.parquet")


@pytest.mark.parametrize("index", [True, False])
def test_a_frame_with_numbered_columns(read, index):
    points = np.random.default_rng(0).normal(size=(8, 3))
    rows, names, _ = read(pd.DataFrame(points).to_csv(index=index))
    assert names == ["0", "1", "2"]
    np.testing.assert_array_equal(rows, points)


def test_ids_and_labels_are_left_out_unless_asked_for(read):
    rows = (f"{i + 1},{90 - 7 * i},0{i}1,{i % 2},{i % 3},{i}.5,{i * i},n{i}\n" for i in range(6))
    content = "n,Customer ID,area,Label,cluster,x,humid,name\n" + "".join(rows)
    _, names, left_out = read(content)
    assert names == ["x", "humid"]
    assert left_out == {
        "n": "row numbers",
        "Customer ID": "ids",
        "area": "codes with leading zeros",
        "Label": "labels",
        "cluster": "labels",
        "name": "text",
    }
    assert read(content, columns=["label,X", "1"])[1] == ["n", "Label", "x"]


def test_a_column_that_turns_numeric_late_is_not_dropped(read):
    with pytest.raises(ValueError, match="Row 1 of column 'y' holds 'pending'"):
        read("x,y\n" + "1.5,pending\n" * 3000 + "2.5,7\n" * 4000)


@pytest.mark.parametrize("top", ["", "Survey\n", "Source;lab\n\n", "Survey;;\n;;\n", "# a;b;c\n"])
def test_a_table_of_categories_alone(read, top):
    rows, names, _ = read(top + "a;b;c\n" + "p;q;r\ns;t;\n;u;v\n" * 4)
    assert (len(rows), names) == (12, ["a", "b", "c"])


def test_a_name_must_pick_one_column(read):
    with pytest.raises(ValueError, match=r"no column 'z'\. The columns are 'x', 'y'"):
        read(CLEAN, columns=["z"])
    with pytest.raises(ValueError, match="Give a position: 1 or 2"):
        read("x,x\n" + BODY, columns=["x"])


def test_a_file_name_is_no_pattern(read, tmp_path):
    (tmp_path / "a=1").mkdir()
    (tmp_path / "a=1" / "it's1.csv").write_text("x,y\n9.5,9.5\n")
    assert read(CLEAN, name="a=1/it's[1].csv")[0].tolist() == POINTS


def test_parquet_keeps_single_precision_and_unfolds_lists(read, tmp_path):
    points = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    columns = {"x": points[:, 0], "vector": list(points[:, 1:]), "ok": True}
    pd.DataFrame(columns, index=[9, 3, 4, 1, 7]).to_parquet(tmp_path / "in.parquet")
    rows, names, left_out = read(None, "in.parquet")
    np.testing.assert_array_equal(rows, points, strict=True)
    assert names == ["x", "vector"]
    assert left_out == {"ok": "one value", "__index_level_0__": "ids"}


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "u1", "?"])
def test_npy_of_any_real_type(read, tmp_path, dtype):
    points = np.asfortranarray([[3, 0], [0, 7], [5, 5]]).astype(dtype)
    np.save(tmp_path / "in.npy", points)
    np.testing.assert_array_equal(read(None, "in.npy")[0], points)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, 2], [3, np.nan]]), "Row 2 of column 'column2' has no value"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.array([{}, {}]), "not a .npy file of numbers"),
    ],
)
def test_npy_that_holds_no_points(read, tmp_path, array, message):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(ValueError, match=message):
        read(None, "in.npy")
