import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

from gpuclust import describe


def table(n=600):
    rng, labels = np.random.default_rng(0), np.arange(n) % 4 - 1
    labels[labels == 2] = rng.integers(3, size=n // 4)
    days = np.where(labels == 1, 400, 0) + rng.integers(100, size=n)
    return pd.DataFrame({
        "age": rng.normal(np.array([25, 45, 65, 45])[labels], np.where(labels < 0, 30, 2)),
        "plan": np.where(labels == 0, "free", rng.choice(["pro", "team"], n)),
        "income": np.where(labels == 2, np.nan, rng.lognormal(10, 1, n)),
        "joined": np.datetime64("2020-01-01", "us") + days.astype("timedelta64[D]"),
        "bot": labels < 0,
        "coin": rng.random(n) < 0.5,
        "id": [f"row {i}" for i in range(n)],
    }), labels  # fmt: skip


def meets(frame, trait):
    """The rows of which the printed condition is true."""
    values = frame[trait.column]
    if trait.category is not None:
        return values.astype(str) == trait.category
    if trait.text.endswith("missing"):
        return values.isna()
    if trait.text.endswith("given"):
        return values.notna()
    text = (
        trait.text.replace(",", "")
        .replace(f"column {trait.column}", "x")
        .replace(str(trait.column) if isinstance(trait.column, str) else "x", "x")
    )
    words = [f"'{word}'" if word[4::3] == "--" else word for word in text.split()]
    return pd.DataFrame({"x": values}).eval(" ".join(words))


def assert_true_of(frame, labels, description):
    for cluster in description.clusters:
        own = labels == cluster.label
        assert (cluster.size, cluster.share) == (own.sum(), own.mean())
        assert sorted(cluster.traits, key=lambda trait: -trait.score) == cluster.traits
        for trait in cluster.traits:
            found = meets(frame, trait).to_numpy()
            assert (trait.inside, trait.outside) == (found[own].mean(), found[~own].mean())
            if trait.mean is not None and frame[trait.column].dtype.kind == "f":
                assert trait.mean == pytest.approx(frame[trait.column][own].mean())


def test_each_cluster_gets_its_own_columns_and_true_figures(device):
    frame, labels = table()
    description = describe(frame, labels, device=device)
    assert_true_of(frame, labels, description)
    leading = {c.label: {t.column for t in c.traits if t.score > 0.8} for c in description.clusters}
    assert leading == {0: {"plan", "age"}, 1: {"joined", "age"}, 2: {"income", "age"}, -1: {"bot"}}
    named = {trait.column for cluster in description.clusters for trait in cluster.traits}
    assert not named & {"coin", "id"}
    assert "noise" in str(description) and "income is missing" in str(description)
    json.dumps(description.clusters)


def test_other_frames_give_the_same_text():
    frame, labels = table()
    for other in pl.from_pandas(frame), {name: frame[name].to_numpy() for name in frame}:
        assert str(describe(other, pl.Series(labels))) == str(describe(frame, labels))


@pytest.mark.parametrize("seed", range(12))
def test_printed_ranges_are_true_and_nearly_the_best(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=400)
    x = np.round(rng.permutation(3)[labels] * 4 + rng.normal(size=400), rng.integers(3))
    x = (x + rng.choice([0, -5, 1e6])) * 10.0 ** rng.integers(-12, 12)
    x[0] = -1e300
    description = describe(x[:, None], labels)
    assert_true_of(pd.DataFrame({0: x}), labels, description)
    for cluster in description.clusters:
        own, cuts = labels == cluster.label, np.append(np.unique(x), np.inf)[:, None]
        lead = (x[own] < cuts).mean(axis=1) - (x[~own] < cuts).mean(axis=1)
        assert cluster.traits[0].score > np.triu(lead - lead[:, None]).max() - 0.1


def words():
    rng, labels = np.random.default_rng(0), np.arange(300) % 10
    X = (rng.random((300, 50)) < 0.03) * rng.random((300, 50))
    X[np.arange(300), labels + 20] = 1
    X[:, 0] = 1 + (labels == 3)
    return X, labels


def test_sparse_rows_are_described_by_their_words():
    X, labels = words()
    narrow = scipy.sparse.csr_matrix(X)
    wide = scipy.sparse.csr_matrix((narrow.data, narrow.indices, narrow.indptr), (300, 2**20))
    description = describe(wide, labels)
    assert_true_of(pd.DataFrame(X), labels, description)
    assert [t.text for t in description.clusters[3].traits] == ["column 0 >= 2", "column 23 != 0"]
    named = describe(narrow, labels, feature_names=np.array([f"w{i}" for i in range(50)]))
    assert named.clusters[5].traits[0].text == "w25 != 0"


def test_device_input_gives_the_same_text(cuda_device):
    import cupy
    import cupyx.scipy.sparse

    X, labels = words()
    sparse, dense = scipy.sparse.csr_matrix(X), X[:, 18:24].copy()
    for host, given in (
        (sparse, cupyx.scipy.sparse.csr_matrix(sparse)),
        (dense, cupy.asarray(dense)),
    ):
        assert str(describe(given, cupy.asarray(labels))) == str(describe(host, labels))


def test_thousands_of_clusters_and_categories_print_briefly():
    labels = np.arange(30_000) // 10 * 7
    description = describe({"town": (labels + 1).astype(str)}, labels)
    assert [c.traits[0].category for c in description.clusters] == [
        str(c + 1) for c in labels[::10]
    ]
    assert len(str(description).splitlines()) == 22
    assert str(description).endswith("2,980 more, with 29,800 rows.")
    assert len(description.to_text(None).splitlines()) == 3001


def test_chance_and_a_lone_cluster_have_no_traits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 40))
    for labels in rng.integers(8, size=500), np.zeros(500, int), np.full(500, -3):
        assert not any(cluster.traits for cluster in describe(X, labels).clusters)


def test_users_text_stays_text():
    description = describe({"<b>{0}\n": ["<script>$x$", "\x1b[2J" + "y" * 99] * 9}, [0, 1] * 9)
    page, text = description._repr_html_(), str(description)
    assert (
        "<script" not in page and "&lt;b&gt;{0}\\n = &lt;script&gt;" in page and "$x$" not in page
    )
    assert "\x1b" not in text and len(text.splitlines()) == 3 and "y" * 50 not in text
    assert description.clusters[0].traits[0].category == "<script>$x$"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 1], {}, "3 rows"),
        ([0.5, 1, 1], {}, "integers"),
        ([0, 1, 1], {"max_columns": 0}, "max_columns"),
        ([0, 1, 1], {"feature_names": ["a"]}, "1 feature_names"),
    ],
)
def test_bad_calls_name_the_cause(labels, options, message):
    with pytest.raises(ValueError, match=message):
        describe(np.eye(3), labels, **options)


def test_a_column_among_many_is_described_as_it_is_alone():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    X = rng.normal(size=(600, 500)) * rng.lognormal(0, 3, 500)
    X[:, ::7], X[:, 1::50] = 1.0, np.nan
    telling = [3, 250, 499]
    for cluster, column in enumerate(telling):
        X[:, column] += 9 * X[:, column].std() * (labels == cluster)
    found = describe(X, labels, max_columns=1).clusters
    for cluster, column in enumerate(telling):
        alone = describe(X[:, [column]], labels, feature_names=[column]).clusters[cluster]
        assert found[cluster].traits[0][:5] == alone.traits[0][:5]
