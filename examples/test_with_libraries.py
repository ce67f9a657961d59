"""The examples that need BERTopic or Scanpy. Run by .ci/examples."""

import runpy
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score


def run(name):
    return runpy.run_path(str(Path(__file__).with_name(name)))


def test_bertopic_finds_scipys_packages_and_labels_new_texts():
    example = run("text_topics.py")
    model, packages = example["main"](), example["scipy_summaries"]()
    score = adjusted_mutual_info_score(list(packages.values()), model.topics_)
    print(f"{len(packages)} texts, AMI with their packages {score:.2f}")
    assert 4 <= len(set(model.topics_)) <= 40 and score > 0.45
    assert list(model.transform(list(packages)[::25])[0]) == model.topics_[::25]
    new = ["Design a band-pass Butterworth filter.", "Factorize a positive definite matrix."]
    kinds, topics = np.array(list(packages.values())), np.array(model.topics_)
    for topic, package in zip(model.transform(new)[0], ["signal", "linalg"], strict=True):
        assert np.mean(kinds[topics == topic] == package) > 0.5


def test_scanpy_takes_our_search_and_the_clusters_match_the_cell_types():
    import scanpy as sc

    example = run("single_cell.py")
    adata = example["adata"]
    for key in "from_pca", "from_graph":
        assert adjusted_rand_score(adata.obs["bulk_labels"], adata.obs[key]) > 0.35
    own = sc.pp.neighbors(adata, n_neighbors=15, transformer="sklearn", copy=True)
    assert abs(own.obsp["connectivities"] - adata.obsp["connectivities"]).max() < 1e-3
    genes = {trait.column for cluster in example["markers"].clusters for trait in cluster.traits}
    assert genes & {"CD79A", "CD79B", "MS4A1"}  # the B cells'
