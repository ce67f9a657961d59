"""The launcher passes good arguments on unchanged, and refuses the rest."""

from pathlib import Path

import numpy as np
import pytest

from gpuclust import progress

SOURCE = str(Path(__file__).parents[2] / "emulator" / "intrinsics")
DOUBLE = {"REAL": np.float64}


@pytest.fixture
def echo(cuda_device):
    """Launches the echo kernel with some arguments replaced; gives (values, threads)."""
    import cupy

    from gpuclust.backends.cuda.launch import launch

    def call(grid=1, block=1, **changes):
        args = dict(flag=True, byte=255, integer=-(2**31), large=2**63, narrow=0.5, real=0.1)
        args |= dict(optional=None, out=cupy.zeros(7), count=cupy.zeros(1, np.int32)) | changes
        launch(SOURCE, "echo", grid, block, *args.values(), defines=DOUBLE)
        return args["out"].tolist(), args["count"].item()

    return call


def test_scalars_arrive_in_the_declared_types(echo):
    import cupy

    assert echo()[0] == [1, 255, -(2**31), 2**63, 0.5, 0.1, -1]
    optional = cupy.full(1, 9, np.uint16)
    changes = dict(flag=np.False_, integer=np.int64(7), narrow=-np.inf, real=3, optional=optional)
    assert echo(**changes)[0] == [0, 255, 7, 2**63, -np.inf, 3, 9]


@pytest.mark.parametrize(
    ("grid", "block", "threads"),
    [(np.int64(3), 33, 99), ((2, 3, 2), (4, 2, 3), 288), (0, 32, 0), ((4, 0), 32, 0)],
)
def test_grid_sizes(echo, grid, block, threads):
    assert echo(grid, block)[1] == threads


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("integer", 2**31, OverflowError),
        ("integer", np.int64(2**31), OverflowError),
        ("integer", 1.0, TypeError),
        ("integer", None, TypeError),
        ("large", -1, OverflowError),
        ("flag", 2, OverflowError),
        ("narrow", 1e39, OverflowError),
        ("real", "1", TypeError),
        ("out", np.zeros(7), TypeError),
        ("out", 0, TypeError),
    ],
)
def test_wrong_host_value_is_refused(echo, name, value, error):
    with pytest.raises(error, match=f"echo: argument `{name}`"):
        echo(**{name: value})


def test_wrong_device_array_is_refused(echo):
    import cupy

    with pytest.raises(TypeError, match="`out` must have dtype float64, not float32"):
        echo(out=cupy.zeros(7, np.float32))
    with pytest.raises(ValueError, match="`out` must be C-contiguous"):
        echo(out=cupy.zeros(14)[::2])
    with pytest.raises(TypeError, match="`real` must be a host number"):
        echo(real=cupy.ones(3).sum())


def test_wrong_count_or_grid_is_refused(echo):
    with pytest.raises(TypeError, match="takes 9 arguments, not 10"):
        echo(extra=1)
    with pytest.raises(ValueError, match="cannot launch grid"):
        echo(grid=-1)


def test_array_on_another_gpu_is_refused(emulated, monkeypatch):
    import cupy

    from gpuclust.backends.cuda.launch import launch

    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 1)
    with pytest.raises(ValueError, match="is on GPU 0, not on GPU 1"):
        launch(SOURCE, "reverse", 1, 32, cupy.ones(1), 1, None, defines=DOUBLE)


def test_shared_memory_past_48_kib(cuda_device):
    import cupy

    from gpuclust.backends.cuda.launch import launch

    for kib in (1, 44, 56, 50):  # 44 KiB passes the limit only with the static 8 KiB
        n = kib * 128
        values, out = cupy.arange(n, dtype=np.float64), cupy.empty(n)
        launch(SOURCE, "reverse", 1, 128, values, n, out, defines=DOUBLE, shared=values.nbytes)
        assert out.tolist() == list(range(n))[::-1]


def test_a_variant_is_prepared_once(emulated, monkeypatch):
    import cupy

    from gpuclust.backends.cuda import launch as launcher

    args = (SOURCE, "reverse", 1, 32, None, 0, None)
    launcher.launch(*args, defines=DOUBLE)
    monkeypatch.delattr(cupy, "RawKernel")
    monkeypatch.delattr(launcher, "load")
    launcher.launch(*args, defines=dict(DOUBLE))
    assert (emulated.launches, emulated.syncs) == (2, 0)


def test_includes_are_pasted_and_types_resolved(cuda_device, tmp_path, monkeypatch):
    from gpuclust.backends.cuda import source

    monkeypatch.setattr(source, "KERNELS", tmp_path)
    (tmp_path / "a.cuh").write_text('#pragma once\n#include "a.cuh"\nusing Key = WORD;\n')
    (tmp_path / "b.cu").write_text(
        '#include "a.cuh"\nextern "C" __global__ __launch_bounds__(2 * (N + 1), 2)\n'
        "void f(const Key* const __restrict__ keys /* (n,) */, unsigned int n) {}\n"
        'extern "C" __global__ void g(float** table) {}'
    )
    text = source.load("b", {"WORD": np.dtype(np.int64), "N": np.int32(3)})
    assert text.startswith("#define N 3\n#define WORD long long\n")
    assert "#include" not in text and '#line 2 "b.cu"\nextern' in text
    assert source.signature(text, "f") == (("keys", np.int64, True), ("n", np.uint32, False))
    with pytest.raises(TypeError, match="table"):
        source.signature(text, "g")
    with pytest.raises(LookupError, match="missing"):
        source.signature(text, "missing")
    with pytest.raises(TypeError, match="define"):
        source.load("b", {"N": 0.5})


def test_the_bar_says_what_is_being_compiled(emulated, capsys):
    from gpuclust.backends.cuda import launch as launcher

    new_variant = DOUBLE | {"LAUNCHED_NOWHERE_ELSE": 1}
    for compiles in (True, False):
        with progress.record(True, lambda: None), progress.stage("search"):
            launcher.launch(SOURCE, "reverse", 1, 32, None, 0, None, defines=new_variant)
        shown = capsys.readouterr().err
        assert ("compiling" in shown) == compiles and "compiling" not in shown.split("\r")[-1]
