"""The search over shards, against the single-machine one and a float64 reference."""

from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import gpuclust
from bench import workloads
from gpuclust.dask import nearest_neighbors
from gpuclust.dask.search import search_homes
from gpuclust.dask.shards import make_shards
from gpuclust.dask.tasks import constant, fetch
from tests.dask.cluster import partitioned
from tests.helpers import ALGEBRAIC_METRICS

GRID = workloads.grid(3000)[0]
RNG = np.random.default_rng(0)
HARD = {
    "sorted": GRID[np.argsort(GRID[:, 0])],
    "ties": RNG.integers(12, size=(1500, 3)).astype(np.uint8),
    "heaps": RNG.normal(size=(3, 9))[RNG.integers(3, size=1500)],
    "equal": np.ones((900, 2)),
    "far off centre": (RNG.normal(size=(1500, 12)) + RNG.choice([-1e3, 1e3], (1500, 1))).astype(
        "f4"
    ),
    "outlier": np.vstack([GRID[:1000], [[3e38, 0]]]).astype("f4"),
    "many columns": workloads.manifold(5000, 24)[0],
}


def assert_single_machine(found, X, k, **options):
    distances, indices = dask.compute(*found)
    expected = gpuclust.nearest_neighbors(X, k, **options | {"device": "cpu"})
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[0], rtol=1e-9)


@pytest.mark.parametrize("name", HARD)
def test_hard_rows_in_uneven_and_empty_partitions(client, name):
    X = HARD[name]
    chunked = partitioned(X, [0, 1, 700, 700, len(X)], known=name == "sorted")
    found = nearest_neighbors(chunked, 7, shard_rows=len(X) // 4 + 1)
    assert found[1].chunks == ((0, 1, 699, 0, len(X) - 700, 0), (7,))
    assert_single_machine(found, X, 7)


@pytest.mark.parametrize("metric", ALGEBRAIC_METRICS)
def test_the_metric_is_that_of_all_rows(client, metric):
    X = RNG.normal(size=(900, 3)) @ RNG.normal(size=(3, 3)) * [1, 50, 0.1]
    X = np.column_stack([X, np.full(900, 4.0)])[np.argsort(X[:, 1])]
    found = nearest_neighbors(partitioned(X, [200, 200]), 5, metric=metric)
    assert_single_machine(found, X, 5, metric=metric)


@pytest.mark.parametrize("metric", ["standardized", "mixed", "haversine"])
def test_wild_cells_and_other_maps_are_as_on_one_machine(metric):
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    if metric != "haversine":
        X[7, 0] = -99999
    found = nearest_neighbors(partitioned(X, [150]), 5, metric=metric)
    assert_single_machine(found, X, 5, metric=metric)


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(2, 200), rng.choice([1, 2, 5, 10])
    X = np.round(rng.normal(size=(n, d)) * rng.choice([1, 4, 100], (n, 1)))
    k, shard_rows = rng.integers(1, min(n, 60)), rng.integers(n // 6 + 1, n + 1)
    chunked = partitioned(X, np.sort(rng.integers(n + 1, size=3)))
    distances, indices = dask.compute(*nearest_neighbors(chunked, k, shard_rows=shard_rows))
    reference = cdist(X, X) + np.diag(np.full(n, np.inf))
    np.testing.assert_array_equal(indices, np.argsort(reference, kind="stable")[:, :k])
    np.testing.assert_allclose(distances, np.sort(reference)[:, :k])


@pytest.mark.parametrize("columns", [2, 20])
def test_shards_are_searched_on_the_device(device, columns):
    X = np.random.default_rng(1).normal(size=(120, columns))
    with dask.config.set(scheduler="synchronous"):
        chunked = partitioned(X, [50, 50])
        found = nearest_neighbors(chunked, 4, metric="standardized", device=device, shard_rows=60)
        assert_single_machine(found, X, 4, metric="standardized")


def test_frames_and_arrays_that_are_split_by_column(client):
    frame = dd.from_pandas(pd.DataFrame(GRID, columns=["x", "y"]), npartitions=3)
    assert_single_machine(nearest_neighbors(frame[frame.x > 1], 3), GRID[GRID[:, 0] > 1], 3)
    assert_single_machine(nearest_neighbors(da.from_array(GRID, chunks=(2000, 1)), 3), GRID, 3)


def test_shards_are_even_and_few_queries_leave_them():
    X = workloads.grid(40_000)[0] / 8
    X[:10_000] = X[0]
    blocks = [constant(X[:25_000]), constant(X[25_000:])]
    sharded = make_shards(blocks, [0, 25_000, 40_000], 4000, "cpu")
    rows = fetch([shard[1] for shard in sharded.shards])
    assert [len(own) for own in rows] == [4000] * 10
    np.testing.assert_array_equal(np.sort(np.concatenate(rows)), np.arange(40_000))

    sharded = make_shards([constant(X[10_000:])], [0, 30_000], 3000, "cpu")
    traffic = search_homes(sharded, 10, "cpu")[1]
    assert 0 < traffic.sum() < 0.5 * 30_000  # of 9 x 30,000 with no bounds


SPOILED = GRID[:50].copy()
SPOILED[32, 1], SPOILED[3] = np.nan, 0


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (GRID, {}, "Dask array or frame"),
        (da.ones(9), {}, "two dimensions"),
        (da.ones((0, 2)), {}, "no rows"),
        (da.ones((3, 2)), {}, "only 3 rows"),
        (da.ones((9, 2)), {"metric": "l1"}, "metric must be"),
        (da.ones((9, 2)), {"device": "tpu"}, "device must be"),
        (da.ones((9, 2)), {"shard_rows": 0}, "shard_rows must be"),
        (partitioned(SPOILED, [30]), {}, "Partition 1 of X holds NaN in row 2, column 1"),
        (partitioned(SPOILED[:9], [2]), {"metric": "cosine"}, "Partition 1 .* zeros in row 1"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(X, 3, **options)


def test_lists_past_a_workers_memory_are_refused(client):
    with pytest.raises(gpuclust.LimitError, match="Lower n_neighbors"):
        nearest_neighbors(da.ones((100_000, 1)), 5000)


def test_our_folders_shadow_no_library():
    checkout = Path(__file__).parents[2]
    for module in (dask, distributed):
        ours = [checkout / folder for folder in ("tests", "gpuclust", "bench")]
        assert not any(map(Path(module.__file__).is_relative_to, ours))
