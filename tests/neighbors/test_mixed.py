"""``metric="mixed"``."""

import datetime
import decimal
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from gpuclust import MChameleon, SpectralClustering, nearest_neighbors, pairwise_distances
from tests.helpers import every_estimator, same_partition


def noisy_copy(rng, groups, fidelity):
    kept = rng.random(len(groups)) < fidelity
    return np.array(["a", "b", "c"], object)[np.where(kept, groups, rng.permutation(groups))]


def customers(n=300, seed=0):
    rng, group = np.random.default_rng(seed), np.arange(n) % 3
    days = np.array([100, 900, 500])[group] + rng.integers(90, size=n)
    return {
        "age": np.array([25, 45, 65])[group] + rng.normal(0, 2, n),
        "income": np.array([3e4, 9e4, 5e4])[group] + rng.normal(0, 3e3, n),
        "joined": np.datetime64("2020-01-01", "us") + days.astype("timedelta64[D]"),
        "plan": noisy_copy(rng, group, 1.0),
        "region": noisy_copy(rng, group, 0.0),
        "newsletter": rng.random(n) < 0.5,
    }, group


def with_gaps(columns, share=0.05):
    frame = pd.DataFrame(columns)
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def distances(X, Y=None, **options):
    return pairwise_distances(X, Y, metric="mixed", **options)


@every_estimator
def test_a_table_with_gaps_is_clustered_and_predicted(estimator, device):
    columns, group = customers()
    model = estimator(3, metric="mixed", device=device).fit(with_gaps(columns))
    assert adjusted_rand_score(group, model.labels_) > 0.95
    assert model.feature_names_in_.tolist() == list(columns)
    new, _ = customers(60, seed=5)
    new["plan"][:20], new["region"][:] = "unseen", None
    expected = model.labels_[:3][np.arange(60) % 3]
    np.testing.assert_array_equal(model.predict(new), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), expected)


def as_objects(frame):
    return frame.astype(object).where(frame.notna(), None)


FORMS = {
    "polars": lambda frame: pl.DataFrame(as_objects(frame).to_dict("list")),
    "polars categories": lambda frame: FORMS["polars"](frame).cast({"plan": pl.Categorical}),
    "nullable": pd.DataFrame.convert_dtypes,
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda frame: frame.astype({"plan": pd.CategoricalDtype(list("zcba"))}),
    "zoned": lambda frame: frame.assign(
        joined=frame.joined.dt.tz_localize("UTC").dt.tz_convert("EST")
    ),
    "python dates": lambda frame: frame.assign(joined=frame.joined.dt.date),
    "durations": lambda frame: frame.assign(joined=frame.joined - datetime.datetime(2000, 1, 1)),
    "decimals": lambda frame: frame.assign(age=frame.age.map(decimal.Decimal)),
    "other units": lambda frame: frame.assign(age=frame.age * 1e200, income=frame.income / 7 + 9),
    "object array": lambda frame: frame.to_numpy(),
    "rows": lambda frame: as_objects(frame).to_numpy().tolist(),
    "masked": lambda frame: {
        n: np.ma.masked_array(c.bfill().ffill().to_numpy(), c.isna()) for n, c in frame.items()
    },
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_distances(form):
    frame = with_gaps(customers(90)[0])
    np.testing.assert_allclose(distances(FORMS[form](frame)), distances(frame), atol=1e-4)


def test_numbers_are_standardised(device):
    X = np.random.default_rng(0).random((50, 3)) * [1, 1e3, 1e-3]
    standard = X / X.std(axis=0)
    np.testing.assert_allclose(distances(X, device=device), cdist(standard, standard), atol=1e-5)


def test_device_arrays_may_have_missing_cells(cuda_device):
    import cupy

    X = with_gaps(customers(90)[0])[["age", "income", "newsletter"]].to_numpy(float)
    np.testing.assert_allclose(distances(cupy.asarray(X)).get(), distances(X), atol=1e-5)


@pytest.mark.parametrize("spelling", [bool, float, str])
def test_a_coin_does_not_decide_the_clusters(spelling):
    columns, group = customers(3000)
    X = {"age": columns["age"], "income": columns["income"]}
    X["coin"] = columns["newsletter"].astype(spelling)
    assert same_partition(SpectralClustering(metric="mixed").fit_predict(X), group)
    assert same_partition(MChameleon(3, metric="mixed").fit_predict(X), group)


def test_categories_that_agree_outweigh_numbers_that_are_noise():
    rng, group = np.random.default_rng(0), np.arange(900) % 3
    X = {f"answer {i}": noisy_copy(rng, group, 0.8) for i in range(8)}
    X |= {f"noise {i}": rng.normal(size=900) for i in range(3)}
    assert adjusted_rand_score(group, SpectralClustering(3, metric="mixed").fit_predict(X)) > 0.9


def test_different_categories_are_never_equal():
    found = distances({"colour": ["red", "green", "blue", "red"]})
    assert found[0, 3] == 0 and found[0, 1] > 0
    np.testing.assert_allclose([found[0, 2], found[1, 2]], found[0, 1], rtol=1e-6)


def test_order_repeats_and_weights_do_not_change_the_labels():
    frame, model = with_gaps(customers()[0]), SpectralClustering(7, metric="mixed")
    expected, order = model.fit_predict(frame), np.random.default_rng(0).permutation(300)
    np.testing.assert_array_equal(model.fit_predict(frame.iloc[order]), expected[order])
    np.testing.assert_array_equal(model.fit_predict(pd.concat([frame] * 3))[:300], expected)
    counts = np.arange(300) % 4
    weighted = np.repeat(model.fit_predict(frame, sample_weight=counts), counts)
    np.testing.assert_array_equal(
        model.fit_predict(frame.loc[frame.index.repeat(counts)]), weighted
    )


def test_many_categories_take_little_memory_and_identifiers_are_left_out():
    columns, group = customers(40_000)
    postcodes = 3 * np.random.default_rng(0).integers(1000, size=40_000) + group
    X = {"age": columns["age"], "post": postcodes.astype(str), "id": np.arange(40_000).astype(str)}
    with pytest.warns(UserWarning, match="Column 'id' is left out"):
        tracemalloc.start()
        nearest = nearest_neighbors(X, 1, metric="mixed", device="cpu")[1][:, 0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4 * 40_000 * 3000 / 3 and (group[nearest] == group).mean() > 0.999


def test_constant_and_empty_columns_count_for_nothing():
    columns, _ = customers(60)
    padded = columns | {"one": np.ones(60), "word": ["x"] * 60, "nothing": [None] * 60}
    np.testing.assert_allclose(distances(padded), distances(columns), atol=1e-6)
    assert not distances({"word": ["x", "x"]}).any()


def test_categories_may_come_back_as_numbers():
    frame = pd.DataFrame({"x": np.arange(30.0), "code": pd.Categorical(np.arange(30) // 10)})
    np.testing.assert_array_equal(distances(frame, frame.astype(float)), distances(frame))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, 2.0, np.inf], "infinity in row 2, column 'v'"),
        ([1.5, "n/a", 2.5], "Column 'v' of Y .* mixes categories and numbers, such as 'n/a'"),
        ([1j, 2j, 3j], "Column 'v' of Y .* Complex"),
        ([{}, {}, {}], "Column 'v' of Y cannot be used"),
        ([1.0, 2.0], "Column 'v' of Y has 2 rows"),
        (["a", "b", "c"], "Column 'v' .* categories, where the fit had numbers"),
        (np.arange(3).astype("datetime64[Y]"), "Column 'v' .* dates, where the fit had numbers"),
    ],
)
def test_faults_name_their_column(values, message):
    with pytest.raises(ValueError, match=message):
        distances({"u": [1, 2, 3], "v": [4, 5, 7]}, {"u": [1, 2, 3], "v": values})


def test_columns_in_another_order_are_refused():
    X, swapped = {"u": [1, 2, 3], "v": [4, 5, 7]}, {"v": [4], "u": [1]}
    with pytest.raises(ValueError, match="feature names"):
        SpectralClustering(2, metric="mixed").fit(X).predict(swapped)
    with pytest.raises(ValueError, match="Y has the columns"):
        distances(X, swapped)
