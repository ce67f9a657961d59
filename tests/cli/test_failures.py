"""A full disk or a signal ends the command with its status, and leaves every file as it was."""

import os
import resource
import signal
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from gpuclust.cli import main
from gpuclust.cli.table import Table
from tests.helpers import blobs

POINTS, _ = blobs(sizes=[60, 40, 30])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, which is the temporary one too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    np.save("in.npy", POINTS)
    np.savetxt("in.csv", POINTS, delimiter=",")


def run(*arguments):
    return main(["cluster", "--device", "cpu", "--clusters", "3", *arguments])


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "arguments",
    [
        "-o out.npy",
        "-o out.csv",
        "-o out.parquet",
        "-o out.npy --save-model out.model",
        "-o out.npy --plot out.png",
        "-o out.npy --plot out.svg",
        "-o out.npy --plot out.pdf",
    ],
)
def test_a_disk_that_fills_keeps_the_old_file(capsys, arguments):
    *_, name = arguments = arguments.split()
    assert run("in.npy", *arguments) == 0
    size = Path(name).stat().st_size
    Path(name).write_text("old")
    before = contents()
    with files_of_at_most(size - 40):
        assert run("in.npy", *arguments) == 1
    assert f"error: Cannot write {name}: File too large" in capsys.readouterr().err
    assert contents() == before


def test_a_full_temporary_folder_is_named(capsys):
    before = contents()
    with files_of_at_most(Path("in.csv").stat().st_size - 1):
        assert run("in.csv", "-o", "out.npy") == 1
    assert "TMPDIR" in capsys.readouterr().err
    assert contents() == before


def test_a_summary_that_cannot_be_printed_is_an_error(capsys, monkeypatch):
    with open("summary.txt", "w") as file, files_of_at_most(0):
        monkeypatch.setattr(sys, "stdout", file)
        assert main(["check", "--device", "cpu"]) == 1
    assert "Cannot print the summary" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("moment", ["query", "write"])
def test_a_signal_leaves_nothing(capsys, monkeypatch, number, moment):
    fetch = Table.fetch

    def long_query(table, _):
        threading.Timer(0.05, os.kill, [os.getpid(), number]).start()
        fetch(table, "SELECT sum(hash(range)) FROM range(5e9::BIGINT)")

    if moment == "query":
        monkeypatch.setattr(Table, "fetch", long_query)
    else:
        monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    Path("out.csv").write_text("old")
    before, handler = contents(), signal.signal(number, signal.SIG_DFL)
    try:
        assert run("in.csv", "-o", "out.csv") == 130
    finally:
        assert signal.signal(number, handler) == signal.SIG_DFL
    assert capsys.readouterr().err == "gpuclust: error: Interrupted.\n"
    assert contents() == before
