"""What the command chooses by itself: the columns, the metric, and what to say about the result."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from gpuclust import SpectralClustering
from tests.helpers import blobs

POINTS, TRUTH = blobs()


def score(summary):
    return float(summary["Scores"].split()[1].rstrip(","))


@pytest.mark.parametrize(
    ("load", "count", "least"), [(load_wine, 3, 0.8), (load_breast_cancer, 2, 0.7)]
)
def test_unlike_units_are_scaled(command, load, count, least):
    frame = load(as_frame=True).frame
    frame.to_csv("in.csv")
    summary = command(f"cluster in.csv --clusters {count} --truth target")
    assert score(summary) >= least
    assert summary["Metric"].startswith(f"mixed: {frame.std().idxmax()} spreads")
    kept = command(f"cluster in.csv --clusters {count} --truth target --metric euclidean")
    assert kept["Metric"] == "euclidean" and score(kept) < 0.6


def test_two_columns_of_unlike_units(command):
    np.save("in.npy", POINTS * [1, 1000])
    command("cluster in.npy --clusters 3 -o out.npy")
    assert adjusted_rand_score(TRUTH, np.load("out.npy")) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(0).random((200, 2)) * [12, 1],
        lambda: blobs(np.outer(range(4), [30, *[0] * 9]))[0],
        lambda: load_digits().data[:300] ** 4 * (np.arange(64) % 2 + 0.0),
        lambda: PCA(3).fit_transform(load_breast_cancer().data),
        lambda: PCA(12).fit_transform(load_breast_cancer().data)[:300],
    ],
    ids=["a thin shape", "far groups", "pixels", "three components", "components of more rows"],
)
def test_coordinates_that_belong_together_stay_as_they_are(command, make):
    np.save("in.npy", X := make())
    assert command("cluster in.npy --clusters 4 -o out.npy")["Metric"] == "euclidean"
    np.testing.assert_array_equal(np.load("out.npy"), SpectralClustering(4).fit_predict(X))


def test_a_category_does_not_rescale_an_embedding(command):
    pd.DataFrame({"vector": list(POINTS), "source": ["a", "b"] * 75}).to_parquet("in.parquet")
    summary = command("cluster in.parquet --clusters 3")
    assert summary["Left out"] == "source (categories beside an embedding)"
    assert summary["Metric"] == "euclidean" and "Cluster 0" not in summary
    assert command("cluster in.parquet --metric mixed")["Columns"] == "vector, source"


def test_a_field_study(command, birds):
    birds.to_csv("in.csv", index=False, na_rep="NA")
    summary = command("cluster in.csv --clusters 3 --truth species --plot out.png")
    assert score(summary) > 0.9
    assert summary["Left out"] == "Sample Number (ids); seen (dates); species (truth)"
    assert summary["Filled"].startswith("4 empty cells of bill_mm, mass_g")
    assert "depth_mm" in summary["Cluster 1"] or "wing_mm" in summary["Cluster 1"]
    assert "3" in summary["Levels"]
    skipping = command("cluster in.csv --clusters 3 --skip-incomplete")
    assert skipping["Skipped"].startswith("2 incomplete rows") and "Filled" not in skipping


@pytest.mark.parametrize("numbers", [True, False])
def test_customers_who_differ_in_their_categories(command, numbers):
    rng = np.random.default_rng(0)
    segment = rng.integers(3, size=600)
    frame = pd.DataFrame({"customerid": rng.permutation(10**5)[:600], "segment": segment})
    for i in range(8):
        usual = rng.permutation(["Yes", "No", "Not offered"])
        frame[f"service{i}"] = usual[
            np.where(rng.random(600) < 0.1, rng.integers(3, size=600), segment)
        ]
    frame["gender"], frame["name"] = rng.choice(["F", "M"], 600), [f"N. {i}" for i in range(600)]
    if numbers:
        frame["charges"] = rng.gamma(4, 500, 600).round(2)
    frame.to_csv("in.csv", index=False)
    summary = command("cluster in.csv --clusters 3 --truth segment -o clean.npy")
    assert score(summary) > 0.9 and "service" in summary["Cluster 0"]
    assert summary["Left out"] == "customerid (ids); segment (truth); name (text)"

    frame.loc[::3, "service0"] = " " + frame["service0"].str.upper()
    frame.to_csv("in.csv", index=False)
    command("cluster in.csv --clusters 3 --truth segment -o typed.npy")
    np.testing.assert_array_equal(np.load("typed.npy"), np.load("clean.npy"))
    assert "Column 'name' holds neither" in command("cluster in.csv --columns name", status=1)


def test_identifiers_in_any_spelling(command):
    ids = "customerid CUSTOMER_ID userId Patient-ID photoid ID_2 Sample_Number OrderNo Row_No. "
    ids += "accountnumber zipcode Invoice_# uid rownames OrderDate"
    measures = (
        "humid lipid uric_acid amountpaid number_of_calls num_visits width piano spent_to_date"
    )
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: rng.integers(500, size=60) for name in (ids + " " + measures).split()}
    )
    frame["room_number"], frame["mach_number"] = rng.integers(5, size=60), rng.random(60)
    frame.to_csv("in.csv", index=False)
    used = command("cluster in.csv --clusters 2")["Columns"]
    assert used.split(", ") == [*measures.split(), "room_number", "mach_number"]


def test_one_cluster_comes_with_what_to_try(command):
    np.save("in.npy", np.random.default_rng(0).normal(size=(400, 2)))
    summary = command("cluster in.npy")
    assert summary["Clusters"] == "1" and "--resolution 2" in summary["Try"]
    assert "Try" not in command("cluster in.npy --clusters 1")


def test_resolution_and_levels_are_the_estimators(command):
    np.save("in.npy", X := load_digits().data[:400])
    summary = command("cluster in.npy --resolution 3 --save-model model")
    assert pickle.loads(Path("model").read_bytes())["estimator"].resolution == 3
    model = SpectralClustering(resolution=3).fit(X)
    assert summary["Clusters"] == str(model.n_clusters_)
    assert summary["Levels"].startswith(", ".join(map(str, model.levels_)))


def test_noise_is_told_from_a_skipped_row(command):
    np.savetxt("in.csv", [*POINTS, [40, -30], [np.nan, 1]], delimiter=",")
    summary = command("cluster in.csv --clusters 3 --noise --skip-incomplete -o out.csv")
    labels = pd.read_csv("out.csv")["cluster"]
    assert labels[150] == -1 and np.isnan(labels[151])
    assert summary["Noise"].startswith(f"{(labels == -1).sum()} row")
    assert summary["Sizes"] == ", ".join(str((labels == i).sum()) for i in range(3))
