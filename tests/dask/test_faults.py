"""Ties and faults in the input, on Dask's threads."""

import numpy as np
import pytest

from gpuclust import MDLSC, SpectralClustering
from gpuclust.dask import DistributedClustering
from tests.dask.cluster import partitioned
from tests.helpers import blobs, same_partition


def labels_of(estimator, X, **options):
    return DistributedClustering(estimator, **options).fit(partitioned(X, [100])).labels_.compute()


def test_ties_fall_as_on_one_machine():
    angles = np.linspace(0, 2 * np.pi, 304, endpoint=False)
    X, model = np.column_stack([np.cos(angles), np.sin(angles)]), SpectralClustering(60)
    np.testing.assert_array_equal(labels_of(model, X), model.fit_predict(X))


@pytest.mark.parametrize("max_vertices", [350, 400])
@pytest.mark.parametrize(
    ("estimator", "fault"),
    [
        (MDLSC(4), -99999),
        (SpectralClustering(4, metric="mixed"), -99999),
        (SpectralClustering(4, metric="cosine"), 0),
    ],
)
def test_a_wild_or_empty_row_does_not_hide_the_clusters(estimator, fault, max_vertices):
    X, y = blobs(10 * np.eye(4), 100)
    X[0] = fault
    assert same_partition(labels_of(estimator, X, max_vertices=max_vertices)[1:], y[1:])


def test_mixed_says_what_it_takes():
    with pytest.raises(ValueError, match=r"NaN in row 0, column 0\. On Dask.*only numbers"):
        labels_of(SpectralClustering(metric="mixed"), np.full((200, 2), np.nan))
