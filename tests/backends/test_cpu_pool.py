"""The limits on BLAS's threads, and Numba's cache."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpuclust import SpectralClustering
from gpuclust.backends.cpu import pool


def limits():
    """Of the libraries that gpuclust calls; other tests load more."""
    ours = [i for i in threadpool_info() if re.search("numpy|scipy|scikit", i["filepath"])]
    return [library["num_threads"] for library in ours]


def limits_in_a_session():
    both_work = threading.Barrier(min(2, pool.n_threads()), timeout=60)

    def task(start, stop):
        both_work.wait()
        return limits()

    with pool.session():
        return set(np.ravel(pool.run_chunks(task, 2, 1)))


def test_every_thread_is_held_even_while_another_owns_the_limits():
    assert limits_in_a_session() == {1}
    with threadpool_limits(2), ThreadPoolExecutor(1) as second:
        before = limits()
        assert second.submit(limits_in_a_session).result() == {1}
        assert limits() == before


def test_overlapping_sessions_restore_the_limits_after_the_last():
    before, later = limits(), pool.session()
    with ThreadPoolExecutor(1) as second:
        with pool.session():
            second.submit(later.__enter__).result()
        assert set(second.submit(limits).result()) == {1}
        second.submit(later.__exit__, None, None, None).result()
    assert limits() == before


def test_ties_fall_alike_in_a_second_thread():
    angles = np.linspace(0, 2 * np.pi, 304, endpoint=False)
    X, model = np.column_stack([np.cos(angles), np.sin(angles)]), SpectralClustering(60)
    expected = model.fit_predict(X)
    with ThreadPoolExecutor(1) as second:
        np.testing.assert_array_equal(second.submit(model.fit_predict, X).result(), expected)


PROGRAM = """
import resource, signal, sys
from gpuclust.jit import kernel

@kernel
def double(x):
    return 2 * x

if sys.argv[1] == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(double(21))
"""


@pytest.mark.parametrize("disk", ["read-only", "full"])
def test_kernels_run_where_nothing_can_be_cached(disk, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment.pop("NUMBA_CACHE_DIR", None)
    if disk == "read-only":  # a file in each folder's place stops root too
        (tmp_path / "__pycache__").touch()
        environment |= {"HOME": str(program), "XDG_CACHE_HOME": str(program)}
    done = subprocess.run([sys.executable, program, disk], env=environment, capture_output=True)
    assert done.stdout.split() == [b"42"], done.stderr.decode()
    assert not list(tmp_path.rglob("*.nbc"))
