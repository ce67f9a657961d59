"""Topics in texts, with gpuclust as BERTopic's clusterer and no count given.

    pip install bertopic
    python examples/text_topics.py [FILE]

FILE holds one text per line. Without it, the texts are the summaries of SciPy's functions.
"""

import importlib
import inspect
import sys
from pathlib import Path

from bertopic import BERTopic
from bertopic.dimensionality import BaseDimensionalityReduction
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import CountVectorizer

from gpuclust import SpectralClustering

PACKAGES = "integrate interpolate linalg ndimage optimize signal spatial.distance stats"


def scipy_summaries():
    """The first paragraph of each function's documentation, and its package."""
    found = {}
    for package in PACKAGES.split():
        module = importlib.import_module(f"scipy.{package}")
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if text := inspect.getdoc(function):
                found[" ".join(text.split("\n\n")[0].split())] = package
    return found


def find_topics(texts):
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    model = BERTopic(
        embedding_model=encoder,
        umap_model=BaseDimensionalityReduction(),  # the embeddings are clustered as they are
        hdbscan_model=SpectralClustering(metric="cosine"),
        vectorizer_model=CountVectorizer(stop_words="english"),
    )
    return model.fit(texts)


def main(path=None):
    lines = Path(path).read_text(encoding="utf-8").splitlines() if path else scipy_summaries()
    model = find_topics([line for line in lines if line.strip()])
    for topic in model.get_topic_info().itertuples():
        print(f"Topic {topic.Topic}, {topic.Count} texts: {', '.join(topic.Representation[:6])}")
    print("Other counts worth a look:", model.hdbscan_model.levels_)
    return model


if __name__ == "__main__":
    main(*sys.argv[1:])
