import runpy
from pathlib import Path

from PIL import Image
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from gpuclust import SpectralClustering

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_pipeline():
    found = run("pipeline.py")
    assert adjusted_rand_score(found["cultivar_train"], found["labels"]) > 0.75
    assert adjusted_rand_score(found["cultivar_new"], found["new_labels"]) > 0.75
    other = clone(found["pipeline"]).set_params(spectralclustering__n_clusters=2)
    assert set(other.fit_predict(found["X_train"])) == {0, 1}


def test_customers(tmp_path, capsys):
    example = run("customers.py")
    model = example["main"](picture=tmp_path / "out.png")
    assert adjusted_rand_score(example["generate"]()[1], model.labels_) > 0.85
    new, kind = example["generate"](300, seed=1)
    assert adjusted_rand_score(kind, model.predict(new)) > 0.85
    assert "region" not in capsys.readouterr().out and (tmp_path / "out.png").exists()


def test_the_widest_segment_is_no_background():
    table, kind = run("customers.py")["generate"](2000, seed=1)
    labels = SpectralClustering(4, metric="mixed", noise="label").fit_predict(table)
    assert (labels[kind == 3] < 0).mean() < 0.02


def test_the_comparison_scores_every_panel(tmp_path, capsys):
    run("compare.py")["main"](tmp_path / "out.png")
    scores = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(scores) == 24 and max(scores) > 0.9
    with Image.open(tmp_path / "out.png") as picture:
        assert picture.size == (1080, 720)
