"""The benchmarks run, and judge as they say. Nothing here depends on a time."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from bench import cpu, ours, peers, runner, scores, workloads
from bench.__main__ import main
from bench.jobs import Contender, Job, Result
from bench.targets import Target, verdict
from gpuclust import SpectralClustering
from gpuclust.partition import settings


def rows_of(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


@pytest.fixture
def folder(tmp_path):
    """Stored sets of two far groups."""
    (tmp_path / "toy").mkdir()
    for seed, name in enumerate(["jain", "other"]):
        points, labels = workloads.grid(90, clusters=2, seed=seed)
        np.savetxt(tmp_path / f"toy/{name}.data.gz", points + 9 * labels[:, None])
        np.savetxt(tmp_path / f"toy/{name}.labels0.gz", labels, fmt="%d")
    (tmp_path / "peers.csv").write_text(
        "name,n,d,c,a,b_auto\ntoy/jain,90,2,2,0.5,\ntoy/other,90,2,2,0.7,0.1\n"
    )
    for suite in "embeddings", "graphs":
        (tmp_path / suite).mkdir()
        columns = "name,n,c,p_ari,p_auto_ari,p_best_layer_ari,p_ami"
        (tmp_path / suite / "peers.csv").write_text(f"{columns}\na_minilm,9,2,0.1,0.2,0.3,0.4\n")
    points, labels = workloads.manifold(200, 16, 2)
    rows = {"X": (100 * points).astype(np.int8), "scale": 0.01, "offset": np.ones(16)}
    np.savez(tmp_path / "embeddings/a_minilm", y=labels - 1, **rows)
    ends = np.argwhere(np.triu(labels[:, None] == labels, 1))[::3]
    np.savez(tmp_path / "graphs/a_minilm", y=labels - 1, edges=ends, weights=np.ones(len(ends)))
    return tmp_path


def test_a_target_runs_beside_its_peer_which_can_be_reused(tmp_path, capsys):
    saved = tmp_path / "results.json"
    main(["--quick", "--known-fastest", "--only", "spectral-grid-2k", "--json", str(saved)])
    header, _, cells, _, _, detail, _ = rows_of(capsys.readouterr().out)
    row = dict(zip(header, cells, strict=True))
    assert row["Fastest peer"] == "scikit-learn ARPACK"
    assert min(float(row["ARI or recall"]), float(row["Its quality"])) > 0.8
    assert row["Ratio"].endswith("x")
    assert detail[-1].endswith("s")

    options = runner.parser("cpu", "", 60).parse_args(["--quick", "--reuse", str(saved)])
    assert runner.Runner(options).measure(cpu.ARPACK, cpu.TARGETS[0].job).note == "reused"
    elsewhere = json.loads(saved.read_text())
    elsewhere["machine"]["Hardware"] = "another machine"
    saved.write_text(json.dumps(elsewhere))
    with pytest.raises(SystemExit, match="another machine"):
        runner.Runner(options)


def test_absent_and_stopped_peers_are_named():
    measure = runner.Runner(runner.parser("cpu", "", 1e-6).parse_args([])).measure
    job = Job("grid", 300, search=True)
    assert measure(Contender("x", print, needs=("no_such",)), job).note == "absent: no no_such"
    assert measure(peers.SKLEARN_SEARCH, job) == Result(limit=1e-6, note="stopped at 1e-06 s")


def test_a_ratio_counts_only_with_the_quality_and_a_finished_peer():
    target = Target("x", ours.fit(), Job("grid", 10), speedup=10, gigabytes=1)
    mine, peer = Result(1.0, 0.895, 10**8), Result(11.0, 0.9)
    assert verdict(target, mine, peer) == "met"
    assert verdict(target, replace(mine, quality=0.88), peer) == "missed: quality"
    assert verdict(target, Result(2.0, 0.9, 10**10), peer) == "missed: memory, ratio"
    assert verdict(target, mine, None) == verdict(target, mine, Result(limit=99)) == "open"
    assert verdict(replace(target, quality=0.9), mine, peer) == "missed: quality"
    assert verdict(replace(target, quality=0.8), mine, Result(11.0, 0.95)) == "missed: quality"
    within = replace(target, speedup=None, slowdown=1.1)
    assert verdict(within, mine, Result(0.95, 1.0)) == "met"
    assert verdict(within, mine, Result(0.85, 1.0)) == "missed: ratio"


def test_recall_counts_ties_but_neither_the_row_itself_nor_repeats():
    points = workloads.grid(400)[0]
    lists = KDTree(points).query(points, 12)[1]
    assert scores.recall(points, lists[:, :11], 10) == 1
    assert (
        scores.recall(points, lists[:, :10], 10) == scores.recall(points, lists[:, 2:], 10) == 0.9
    )
    assert scores.recall(points, lists[:, [1] * 10], 10) == 0.1
    line = np.arange(50.0)[:, None]
    assert scores.recall(line, abs(np.arange(50) - 1)[:, None], 1) == 1


def test_ari_drops_the_references_noise_and_splits_the_methods():
    truth = np.array([1, 1, 2, 2, 0])
    assert scores.ari(truth, np.array([0, 0, 1, 1, 1])) == 1
    assert scores.ari(truth, np.array([0, 0, -1, -1, 1])) == pytest.approx(4 / 7)


def tables_of(text):
    return {part.partition("\n")[0]: rows_of(part)[2:] for part in text.split("### ")[1:]}


def test_quality(folder, capsys):
    main(["quality", str(folder), "--methods", "SpectralClustering", "--stability"])
    found = tables_of(capsys.readouterr().out)
    for suite in "Shapes and tables", "Embeddings", "Graphs":
        own = [row for row in found[f"{suite}: means"] if row[1] == "SpectralClustering"]
        assert [(row[2], row[5]) for row in own] == [("1.000", "1.000")] * 3
        assert found[f"{suite}: the count after dropping 2% of the rows"][0][1:] == ["2", "2 to 2"]
    given, auto = (row[2:5] for row in found["Shapes and tables: means"] if "csv" in row[1])
    assert given == ["0.600", "0.500", "0.700"] and auto == ["0.100 (1 sets)", "", "0.100"]
    recorded = [(row[2], row[5]) for row in found["Graphs: means"] if "csv" in row[1]]
    assert recorded == [("0.100", "0.400"), ("0.200", ""), ("0.300", "")]


def test_a_half_leaves_the_other_sets_unread(folder, capsys):
    (folder / "toy/other.data.gz").write_text("")
    main(["quality", str(folder), "--half", "first", "--suites", "shapes", "--count", "given"])
    [row] = tables_of(capsys.readouterr().out)["Shapes and tables, count given: ARI"]
    assert row == ["toy/jain", *["1.000"] * 5, "0.500"]


def test_the_noise_table(folder, capsys, monkeypatch):
    monkeypatch.setattr(peers, "FAST_HDBSCAN", Contender("x", print, needs=("no_such",)))
    points, labels = workloads.stored(folder / "toy/jain")
    np.savetxt(folder / "toy/jain.data.gz", np.vstack([points, [[90, -90]]]))
    np.savetxt(folder / "toy/jain.labels0.gz", [0, *labels[1:], 0], fmt="%d")
    main(["quality", str(folder), "--methods", "MChameleon", "--noise", "--count"])
    scored, clean = tables_of(capsys.readouterr().out).values()
    assert scored == [["toy/jain", "0.667"], ["**mean**", "0.667"]]
    assert max(float(row[1].rstrip("%")) for row in clean) < 2


def test_the_ablation_shows_what_a_change_loses(folder, capsys, monkeypatch):
    def cut(self, model, n_clusters):
        found = whole_cut(self, model, n_clusters)
        is_off = n_clusters == "auto" and settings.current().sweeps == 0
        return found._replace(labels=0 * found.labels) if is_off else found

    whole_cut = SpectralClustering.cut_graph
    monkeypatch.setattr(SpectralClustering, "cut_graph", cut)
    main(["quality", str(folder), "--ablation", "--count"])
    [rows] = tables_of(capsys.readouterr().out).values()
    assert [row[0] for row in rows[1:]] == list(settings.ABLATIONS)
    assert rows[0][1:] == ["1.000"] * 6
    assert ["+0.000 (0 / 0)", "-1.000 (2 / 0)"] in [row[1:3] for row in rows]


def test_the_workloads_are_as_defined(folder):
    rows, labels = workloads.topics(8000, 32)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-5)
    assert np.bincount(labels)[1] / np.bincount(labels)[91:111].mean() == pytest.approx(10, 0.2)
    assert set(np.bincount(workloads.faces(500)[1])[1:]) == {10}
    graph, labels = workloads.network(20_000, clusters=20)
    sources, targets = graph.nonzero()
    assert not (graph != graph.T).nnz and graph.nnz / 20_000 == pytest.approx(20, 0.03)
    assert (labels[sources] != labels[targets]).mean() == pytest.approx(0.2, 0.1)
    assert workloads.text(folder)[0].shape == (200, 16)
    words = workloads.tfidf(300)[0]
    lists = np.argsort(-(words @ words.T).toarray(), axis=1)
    assert scores.recall(words, lists[:, :6], 5) == 1
    assert scores.recall(words, lists[:, :5], 5) == 0.8


def test_a_time_is_the_median_of_the_processes(monkeypatch):
    runs = iter([Result(9.0, 0.1), Result(1.0, 0.2), Result(2.0, 0.3)])
    monkeypatch.setattr(runner.Runner, "run_once", lambda *_: next(runs))
    measure = runner.Runner(runner.parser("cpu", "", 60).parse_args([])).measure
    assert measure(ours.fit(), Job("grid", 10)) == Result(2.0, 0.3, runs=3)


def test_papers(folder, capsys):
    main(["papers", str(folder)])
    rows = rows_of(capsys.readouterr().out)
    accuracy = {row[1]: row[3] for row in rows}
    for method in ("MDLSC", "NCNNSC", "MChameleon", "k-means", "DBSCAN", "BIRCH", "NJW"):
        assert accuracy[method] == "1.000"
    assert not [row for row in rows if row[2].startswith("refused")]


def test_the_sweep_and_the_scaling_plot(tmp_path, capsys):
    main(["wide", "--quick", "--no-peers", "--only", "search-ties"])
    [_, _, row] = rows_of(capsys.readouterr().out)
    assert (row[0], row[3]) == ("search-ties", "1.000")
    main(
        [
            "scaling",
            "--quick",
            "--rows",
            "300",
            "--only",
            "Spectral",
            "--plot",
            str(tmp_path / "a.png"),
        ]
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
