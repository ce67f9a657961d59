"""``--save-model`` and ``gpuclust predict``."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import blobs

POINTS, _ = blobs()


@pytest.fixture
def labels(command, birds):
    birds.to_csv("in.csv", index=False)
    command("cluster in.csv --clusters 3 --truth species --save-model model -o fit.npy")
    return np.load("fit.npy")


@pytest.mark.parametrize("rows", [slice(None), slice(0, 9), slice(160, 161)])
def test_rows_get_their_cluster_however_the_file_is_saved(command, birds, labels, rows):
    new = birds[rows].iloc[:, :0:-1].rename(columns=str.upper).assign(extra=7.5)
    new.assign(ISLAND=new["ISLAND"].str.lower()).to_csv(
        "new.csv", sep=";", decimal=",", index=False
    )
    new.to_parquet("new.parquet")
    command("predict model new.csv")
    np.testing.assert_array_equal(
        pd.read_csv("new.clustered.csv", sep=";")["cluster"], labels[rows]
    )
    assert "ARI" in command("predict model new.parquet --truth species -o new.npy")["Scores"]
    np.testing.assert_array_equal(np.load("new.npy"), labels[rows])


def test_a_new_category_counts_as_empty(command, birds, labels):
    birds.assign(island="Elsewhere").to_csv("new.csv")
    command("predict model new.csv -o new.npy")
    assert (np.load("new.npy") == labels).mean() > 0.95


def test_faults_are_named(command, birds, labels):
    birds.drop(columns="wing_mm").to_csv("less.csv")
    birds.assign(mass_g="heavy").to_csv("text.csv")
    Path("cut").write_bytes(Path("model").read_bytes()[:-50])
    Path("other").write_bytes(pickle.dumps([1]))
    Path("later").write_bytes(pickle.dumps({"format": 99, "estimator": None}))
    for arguments, message in [
        ("model less.csv", "needs the column 'wing_mm'"),
        ("model text.csv", "Row 1 of column 'mass_g' holds 'heavy'"),
        ("in.csv model", "The order is"),
        ("cut in.csv", "not a whole model file"),
        ("other in.csv", "not a whole model file"),
        ("later in.csv", "Upgrade"),
        ("absent in.csv", "absent"),
    ]:
        assert message in command(f"predict {arguments}", status=1)
    assert not list(Path().glob("*clustered*"))


def test_arrays_and_lists_need_the_fitted_width(command):
    wider = np.hstack([POINTS, POINTS])
    for name, rows in [("fit", POINTS), ("wider", wider)]:
        np.save(f"{name}.npy", rows)
        pd.DataFrame({"vector": list(rows)}).to_parquet(f"{name}.parquet")
    for suffix, message in [("npy", "4 columns without names"), ("parquet", "'vector' have 4")]:
        command(f"cluster fit.{suffix} --clusters 3 --save-model model -o a.npy")
        command(f"predict model fit.{suffix} -o b.npy")
        np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
        assert message in command(f"predict model wider.{suffix}", status=1)
