"""The command from its arguments to its files."""

import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from gpuclust.cli import main
from gpuclust.cli.arguments import METHODS

MOONS = Path(__file__).parents[2] / "examples" / "moons.csv"
POINTS, TRUTH = make_blobs([50, 30], centers=[[0, 0], [30, 30]], random_state=0)
NOTES = ["007", "1.50", "=1+1", 'say "hi"', "a;b,c", "two\nlines", " Zoë ", "", "NA", "#1", "TRUE"]
CORE_ONLY = """
import runpy, sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "pyarrow", "polars", "matplotlib", "dask"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
runpy.run_module("gpuclust", run_name="__main__")
"""


def write_rows(path, rows, delimiter=",", encoding="utf-8"):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def read_rows(path, delimiter=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The cells of in.csv, in a working folder of its own."""
    monkeypatch.chdir(tmp_path)
    rows = [["x", "y", "note", "kind"]]
    for i, (x, y) in enumerate(POINTS):
        rows.append([f"{x:.2f}0", f"{y:+.3e}", NOTES[i % len(NOTES)], "ab"[TRUTH[i]]])
    write_rows("in.csv", rows)
    return rows


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main(["cluster", "--device", "cpu", "--clusters", "2", *map(str, arguments)]) == 0
        return {line[:9].strip(): line[10:] for line in capsys.readouterr().out.splitlines()}

    return run


@pytest.mark.parametrize("method", METHODS)
def test_each_method_labels_the_rows_and_leaves_them_as_they_were(rows, run, method):
    summary = run("in.csv", "--method", method, "--truth", "KIND", "-o", "out.csv")
    labels = ["cluster", *map(str, TRUTH)]
    assert read_rows("out.csv") == [[*row, c] for row, c in zip(rows, labels, strict=True)]
    assert summary["Method"] == METHODS[method]
    assert (summary["Columns"], summary["Sizes"], summary["Device"]) == (
        "x, y, note",
        "50, 30",
        "cpu",
    )
    assert summary["Left out"] == "kind (truth)"
    assert summary["Scores"].startswith("ARI 1.000, ACC 1.000")


def test_the_example_needs_neither_pandas_nor_pyarrow(tmp_path):
    moons = pd.read_csv(MOONS)
    moons.assign(side=["left", "right"] * (len(moons) // 2)).to_csv(tmp_path / "moons.csv")
    arguments = ["cluster", "moons.csv", "--truth", "truth", "--device", "cpu"]
    subprocess.run([sys.executable, "-c", CORE_ONLY, *arguments], cwd=tmp_path, check=True)
    written = pd.read_csv(tmp_path / "moons.clustered.csv")
    assert adjusted_rand_score(written["truth"], written["cluster"]) > 0.95


def test_the_header_and_the_dialect_come_back(rows, run):
    rows[0] = ["größe; cm", "Cluster", "", "größe; cm"]
    write_rows("in.csv", rows, ";", "utf-8-sig")
    summary = run("in.csv", "--columns", "1", "2", "-o", "out.csv")
    assert Path("out.csv").read_text(encoding="utf-8").startswith("\ufeff")
    written = read_rows("out.csv", ";")
    assert [row[:-1] for row in written] == rows
    assert written[0][-1] == "cluster_2"
    assert "'cluster_2'" in summary["Wrote"]


def test_rows_keep_their_order_across_many_blocks(rows, run):
    numbers = np.arange(300_000)
    x, y = POINTS.round(1)[numbers % len(POINTS)].T
    pd.DataFrame({"id": numbers, "x": x, "y": y}).to_parquet("in.parquet", row_group_size=7000)
    run("in.parquet", "-o", "middle.csv")
    run("middle.csv", "-o", "out.parquet")
    written = pd.read_parquet("out.parquet").astype(float)
    np.testing.assert_array_equal(written["id"], numbers)
    for name in ("cluster", "cluster_2"):
        np.testing.assert_array_equal(written[name], TRUTH[numbers % len(POINTS)])


def test_classes_that_look_alike_are_joined_or_named(rows, run, capsys):
    for i, row in enumerate(rows[1:]):
        row[3] = "b" if TRUTH[i] else ("\u00e9", "e\u0301")[i % 2]
    write_rows("in.csv", rows)
    assert run("in.csv", "--truth", "kind", "-o", "out.csv")["Scores"].startswith("ARI 1.000")
    rows[1][3] = "B"
    write_rows("in.csv", rows)
    assert main(["cluster", "in.csv", "--truth", "kind", "-o", "again.csv"]) == 0
    assert "'B' and 'b', which differ only in letter case" in capsys.readouterr().err


def test_a_numeric_class_is_one_however_it_is_spelled(rows, run):
    for i, row in enumerate(rows[1:]):
        row[3] = (("0", "-0.0", "0.00"), ("10", "10.0", "-nan"))[TRUTH[i]][i % 3]
    write_rows("in.csv", rows)
    assert run("in.csv", "--truth", "kind", "-o", "out.csv")["Scores"].startswith("ARI 1.000")


def test_skipped_rows_stay_in_place_with_no_cluster(rows, run):
    rows[3][1], rows[5][3] = "", ""
    write_rows("in.csv", [["Survey"], *rows[:9], [], *rows[9:], [""] * 4])
    summary = run("in.csv", "--skip-incomplete", "--truth", "kind", "-o", "out.tsv")
    labels = [row[-1] for row in read_rows("out.tsv", "\t")[1:]]
    assert labels == ["" if i == 2 else str(label) for i, label in enumerate(TRUTH)]
    assert summary["Skipped"].startswith("1 line above the table; 1 empty row; 1 incomplete row")
    assert summary["Scores"].endswith("1.000 (rows with a truth: 78)")


@pytest.mark.parametrize("empty", [[""] * 4, [" "] * 4])
def test_a_row_of_separators_keeps_its_place(rows, run, empty):
    write_rows("in.csv", [*rows[:9], empty, [], *rows[9:], empty])
    run("in.csv", "--skip-incomplete", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), np.insert(TRUTH, 8, -1))
    assert run("in.csv", "-o", "out.npy")["Skipped"] == "2 empty rows"
    np.testing.assert_array_equal(np.load("out.npy"), TRUTH)


def test_gzip_comes_back_plain_with_its_separator(rows, run):
    write_rows("in.csv", rows, ";")
    Path("in.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes()))
    run("in.csv.gz")
    assert [row[:-1] for row in read_rows("in.clustered.csv", ";")] == rows


def test_text_stays_text_in_parquet(rows, run):
    run("in.csv", "-o", "out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written["note"].fillna("").tolist() == [row[2] for row in rows[1:]]
    assert written["x"].tolist() == [float(row[0]) for row in rows[1:]]


def test_parquet_comes_back_with_its_types(rows, run):
    when = pd.date_range("2024-01-01 00:00:00.123456789", periods=len(POINTS))
    frame = pd.DataFrame({"x": POINTS[:, 0].astype("f4"), 'a "b"': POINTS[:, 1], "when": when})
    frame["id"], frame["cluster"] = 2**60 + np.arange(len(frame)), "old"
    frame.to_parquet("in.parquet")
    run("in.parquet")
    expected = frame.assign(cluster_2=TRUTH.astype("i4"))
    pd.testing.assert_frame_equal(
        pd.read_parquet("in.clustered.parquet"), expected, check_exact=True
    )


def test_npy_in_and_out(rows, run):
    np.save("in.npy", POINTS)
    run("in.npy")
    written = np.loadtxt("in.clustered.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(written, np.column_stack([POINTS, TRUTH]))
    run("in.npy", "-o", "labels.npy")
    np.testing.assert_array_equal(np.load("labels.npy"), TRUTH)


def test_the_default_output_replaces_nothing(rows, run):
    Path("in.clustered.csv").write_text("mine")
    assert run("in.csv")["Wrote"].startswith("in.clustered-2.csv")
    assert Path("in.clustered.csv").read_text() == "mine"


def test_plot(rows, run):
    run("in.csv", "--plot", "out.png")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv -o ./in.csv", "is the input"),
        ("in.csv -o link.csv", "is the input"),
        ("in.csv -o hard.csv", "is the input"),
        ("link.csv -o in.csv", "is the input"),
        ("in.csv --max-vertices 10", "names no Parquet file"),
        ("in.csv -o nowhere/out.csv", "does not exist"),
        ("in.csv -o out.xlsx", "must end in"),
        ("in.csv --plot out.csv", "must end in"),
        ("absent.csv", "absent.csv does not exist"),
        ("in.csv --truth nope", "no column 'nope'"),
        ("in.csv --truth x --columns x y", "both"),
        ("in.csv --columns x kind --metric cosine", "Row 1 of column 'kind' holds"),
        ("in.csv --method chameleon", "--clusters"),
        ("in.csv --metric nope", "metric"),
        ("in.csv --method chameleon --clusters 2 --noise", "no --noise"),
        ("in.csv --save-model link.csv", "is the input"),
        ("in.csv -o out.csv --save-model out.csv", "two outputs"),
        ("broken.parquet", "broken.parquet"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(rows, capsys, arguments, message):
    os.symlink("in.csv", "link.csv")
    os.link("in.csv", "hard.csv")
    Path("broken.parquet").write_text("x,y\n1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["cluster", *arguments.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("gpuclust: error: ")
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_bad_argument_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["cluster", "in.csv", "--clusters", "0"])
    [line] = capsys.readouterr().err.splitlines()
    assert "--clusters: expected a whole number from 1" in line
