"""The command on folders and globs of Parquet files."""

import os
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

from gpuclust import SpectralClustering
from gpuclust.cli import main, partitioned, pieces
from tests.dask.cluster import cluster  # noqa: F401
from tests.helpers import blobs

POINTS, TRUTH = blobs(sizes=[300, 200, 100])
TABLE = pd.DataFrame(
    {
        "id": np.arange(600) * 3,
        "x": POINTS[:, 0],
        "y": POINTS[:, 1],
        "kind": np.array(["a", "b", "c"])[TRUTH],
    }
)
FILES = {"p2.parquet": (0, 250), "p3.parquet": (250, 250), "p10.parquet": (250, 600)}


def write_files(table=TABLE):
    for name, (start, stop) in FILES.items():
        table[start:stop].to_parquet(f"in/{name}", index=False, row_group_size=100)


def read_output(folder="in.clustered"):
    return pd.concat(map(pd.read_parquet, pieces.find_files(folder)[1]), ignore_index=True)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/_SUCCESS").touch()
    write_files()


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(["cluster", "--device", "cpu", "--clusters", "3", *arguments]) == status
        out, err = capsys.readouterr()
        if status:
            assert err.count("\n") == 1 and os.listdir() == ["in"]
            return err
        return {line[:9].strip(): line[10:] for line in out.splitlines()}

    return run


def test_a_folder_on_a_running_cluster(run, cluster):  # noqa: F811
    summary = run("in", "--scheduler", cluster.scheduler_address, "--truth", "kind")
    assert sorted(os.listdir("in.clustered")) == ["p10.parquet", "p2.parquet"]
    expected = TABLE.assign(cluster=SpectralClustering(3).fit_predict(POINTS))
    pd.testing.assert_frame_equal(read_output(), expected)
    assert summary["Rows"] == "600 in 3 files" and summary["Sizes"] == "300, 200, 100"
    assert summary["Columns"] == "x, y" and summary["Scores"].startswith("ARI 1.000")
    assert summary["Dask"] == "2 workers; the graph holds all rows"


def test_a_glob_on_a_new_local_worker(run):
    assert run("in/p1*.parquet", "--workers", "1", "-o", "out")["Dask"].startswith("1 worker;")
    pd.testing.assert_frame_equal(
        read_output("out")[list(TABLE)], TABLE[250:].reset_index(drop=True)
    )


def test_large_files_are_split_and_sampled(run, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 5000)
    monkeypatch.setattr(partitioned, "SCORED_ROWS", 100)
    summary = run("in", "--truth", "kind", "--plot", "clusters.png", "--max-vertices", "200")
    assert sorted(os.listdir("in.clustered"))[:2] == ["p10.00000.parquet", "p10.00001.parquet"]
    pd.testing.assert_frame_equal(read_output(), TABLE.assign(cluster=TRUTH.astype("i4")))
    assert summary["Dask"].endswith("200 representatives") and "a sample of" in summary["Scores"]
    assert Path("clusters.png").read_bytes().startswith(b"\x89PNG")


def test_subfolders_embeddings_and_reordered_columns(run):
    table = pd.DataFrame({"vector": list(POINTS.astype("f4")), "cluster": TRUTH})
    for year, part in [(2020, table[:300]), (2021, table[300:][["cluster", "vector"]])]:
        Path(f"hive/year={year}").mkdir(parents=True)
        part.to_parquet(f"hive/year={year}/0.parquet", index=False)
    run("hive")
    assert sorted(os.listdir("hive.clustered")) == ["year=2020", "year=2021"]
    found = read_output("hive.clustered")
    np.testing.assert_array_equal(np.stack(found.vector), POINTS.astype("f4"))
    np.testing.assert_array_equal(found.cluster_2, TRUTH)


def test_incomplete_rows_are_named_or_skipped(run):
    holes = (TABLE.index < 250) | (TABLE.index == 300)
    write_files(TABLE.assign(y=TABLE.y.mask(TABLE.index == 300)))
    assert "p10.parquet: Row 51 of column 'y' has no value" in run("in", status=1)
    write_files(TABLE.assign(y=TABLE.y.mask(holes), kind=TABLE.kind.mask(holes)))
    summary = run("in", "--skip-incomplete", "--truth", "kind")
    assert summary["Skipped"].startswith("251 incomplete") and "ARI 1.000" in summary["Scores"]
    np.testing.assert_array_equal(read_output().cluster.isna(), holes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in/*.csv"], "names no Parquet file"),
        (["in", "-o", "in"], "needs a new folder"),
        (["in", "-o", "in/p2.parquet"], "needs a new folder"),
        (["in", "-o", "in/out"], "inside the input"),
        (["in", "-o", "out.csv"], "folder of Parquet"),
        (["in/p3*"], "no rows"),
        (["in", "--columns", "z"], "no column 'z'"),
    ],
)
def test_errors_are_one_line_and_write_nothing(run, arguments, message):
    assert message in run(*arguments, status=1)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (TABLE.assign(z=1.5), "has the column 'z'"),
        (TABLE.assign(x=TABLE.x.astype(str)), "one schema"),
    ],
)
def test_files_of_another_schema_are_refused(run, odd, message):
    odd.to_parquet("in/p11.parquet", index=False)
    assert message in run("in", status=1)


@pytest.mark.parametrize("pattern", ["in", "in/*", "in/**/*.parquet"])
def test_unfinished_work_is_passed_over(pattern):
    Path("in/_temporary").mkdir()
    TABLE.to_parquet("in/_temporary/0.parquet")
    assert [path.name for path in pieces.find_files(pattern)[1]] == list(FILES)
    assert len(pieces.find_files("in/_temporary/*")[1]) == 1


def test_no_file_of_a_folder_is_left_out_silently(tmp_path):
    TABLE.to_parquet("in/000000_0")
    with pytest.warns(UserWarning, match=r"Left out 1 file .*000000_0"):
        pieces.find_files("in")
    Path("more").mkdir()
    Path("in/more").symlink_to(tmp_path / "more")
    with pytest.raises(ValueError, match="more links to a folder"):
        pieces.find_files("in")


def test_a_file_of_null_lists_is_skipped(run):
    vectors = pd.DataFrame({"vector": [None] * 250 + list(POINTS[250:])})
    schema = pa.Schema.from_pandas(vectors)
    for name, (start, stop) in FILES.items():
        vectors[start:stop].to_parquet(f"in/{name}", index=False, schema=schema)
    assert "p2.parquet: Column 'vector' is empty" in run("in", status=1)
    assert run("in", "--skip-incomplete")["Skipped"].startswith("250 incomplete")


def test_the_index_that_dask_writes_is_no_coordinate(run):
    dd.from_pandas(TABLE, npartitions=2).to_parquet("written")
    summary = run("written")
    assert (summary["Columns"], summary["Sizes"]) == ("x, y", "300, 200, 100")


def test_unlike_units_are_scaled_and_the_model_is_saved(run):
    write_files(TABLE.assign(z=np.random.default_rng(0).normal(0, 1000, 600) + 3000 * TRUTH))
    summary = run("in", "--save-model", "model", "--noise")
    assert summary["Metric"].startswith("standardized: z spreads")
    assert "kind (categories" in summary["Left out"] and summary["Cluster 2"]
    found = read_output()
    assert adjusted_rand_score(TRUTH, found.cluster) > 0.95
    assert main(["predict", "model", "in/p2.parquet", "-o", "again.npy"]) == 0
    np.testing.assert_array_equal(np.load("again.npy"), found.cluster[:250])


def test_a_failed_write_leaves_nothing(run, monkeypatch):
    write_table = pieces.output.write_table

    def fail_on_one(table, choice, kept, labels, source, path):
        if source.name == "p10.parquet":
            raise OSError("No space left on device")
        write_table(table, choice, kept, labels, source, path)

    monkeypatch.setattr(pieces.output, "write_table", fail_on_one)
    assert "No space" in run("in", status=1)
