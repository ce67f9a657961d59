"""The emulator catches planted faults, and computes what the CUDA manual says."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.emulator import KernelError
from tests.emulator.instructions import UnsupportedError

FAULTS = Path(__file__).with_name("faults.cu")
INTRINSICS = Path(__file__).with_name("intrinsics.cu")


def run(path, kernel, grid, block, *args, real=np.float64, shared=0):
    """Launch on copies of the host arrays among ``args``; gives the last argument back."""
    from gpuclust.backends.cuda.device import to_device, to_host
    from gpuclust.backends.cuda.launch import launch

    args = [to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    source = str(path.with_suffix(""))
    launch(source, kernel, grid, block, *args, defines={"REAL": real}, shared=shared)
    return to_host(args[-1])


def plant(kernel, fault):
    run(FAULTS, kernel, 2, 64, np.zeros(100, np.int32), 100, fault, shared=256)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("write_past_end", "out-of-bounds write of 4 bytes at byte 400 of an array of 400"),
        ("read_before_start", "out-of-bounds read of 4 bytes at byte -4"),
        ("overrun_static_shared", "out-of-bounds write of 4 bytes in shared memory"),
        ("overrun_dynamic_shared", "out-of-bounds write of 4 bytes in shared memory"),
        ("overrun_local", "out-of-bounds write of 4 bytes in local memory"),
        ("skip_barrier_before_reading", "missing barrier"),
        ("skip_barrier_before_reuse", "missing barrier"),
        ("skip_warp_barrier", "missing barrier"),
        ("leave_before_barrier", "divergent barrier: only 63 of 64"),
        ("split_barrier", "divergent barrier: other threads wait at faults.cu"),
        ("split_warp", "divergent warp"),
        ("misalign_vector", "misaligned access"),
    ],
)
def test_planted_fault_is_caught(emulated, kernel, message):
    for _ in range(5):
        plant(kernel, False)
        with pytest.raises(KernelError, match=message):
            plant(kernel, True)


def test_error_names_the_line_and_the_thread(emulated):
    line = 1 + ["// planted" in text for text in FAULTS.read_text().splitlines()].index(True)
    with pytest.raises(KernelError, match=rf"block 1,0,0, thread 36,0,0\) at faults.cu:{line}\b"):
        plant("write_past_end", True)


def test_wrong_argument_type_is_caught_even_past_the_launcher(emulated):
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void take(int n, float x) {}', "take")
    kernel((1,), (1,), (np.int32(1), np.float32(1)))
    with pytest.raises(KernelError, match="argument 0 is i8, not i4"):
        kernel((1,), (1,), (1, np.float32(1)))
    with pytest.raises(KernelError, match="argument 1 is f8, not f4"):
        kernel((1,), (1,), (np.int32(1), 1.0))


def test_a_shift_by_the_width_is_poisoned(emulated):
    for by, expected in (31, 2**31), (32, 0x7FFFA5A5):
        assert run(FAULTS, "shift_too_far", 1, 1, by, np.zeros(1, np.uint32)) == expected


def test_a_copy_lands_only_when_it_is_waited_for(emulated):
    values = np.arange(1, 9, dtype=np.uint32)
    out = run(FAULTS, "read_copy_early", 1, 1, values, np.zeros(4, np.uint32))
    assert list(out) == [0x7B7B7B7B, 1, 0x7B7B7B7B, 5]


def test_a_float_atomic_is_refused(emulated):
    with pytest.raises(UnsupportedError, match="order of arrival"):
        run(FAULTS, "add_atomically", 1, 1, np.zeros(1))


def test_shared_memory_is_poisoned_for_every_block(emulated):
    out = run(FAULTS, "read_fresh_shared", 3, 32, np.zeros(192, np.float32), shared=256)
    assert np.isnan(out).all()


def test_threads_and_blocks_run_in_a_new_order_each_launch(emulated):
    first, second = (
        run(FAULTS, "record_arrivals", 16, 32, np.zeros(1, np.int32), np.zeros(512, np.int32))
        for _ in range(2)
    )
    assert sorted(first) == sorted(second) == list(range(512))
    assert (first // 32 != second // 32).any() and (first % 32 != second % 32).any()


@pytest.mark.parametrize(
    ("grid", "block", "shared"),
    [(1, 129, 8), ((1, 65536), 32, 8), (1, (1, 1, 65), 8), (1, 32, 227 << 10)],
)
def test_launch_limits_are_enforced(emulated, grid, block, shared):
    with pytest.raises(KernelError, match="limit"):
        run(INTRINSICS, "reverse", grid, block, np.ones(1), 1, np.ones(1), shared=shared)


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize(("operand", "width"), [(1, 32), (13, 32), (3, 8), (9, 8)])
def test_shuffles(cuda_device, real, operand, width):
    values = np.random.default_rng(0).random(64).astype(real)
    out = np.zeros((4, 64), real)
    out = run(INTRINSICS, "shuffles", 1, (16, 4), values, operand, width, out, real=real)
    own = np.arange(64)
    first = own - own % width
    sources = [
        first + operand % width,
        np.where(own - operand >= first, own - operand, own),
        np.where(own + operand < first + width, own + operand, own),
        np.where(own ^ operand < first + width, own ^ operand, own),
    ]
    np.testing.assert_array_equal(out, values[sources])


@pytest.mark.parametrize(("low", "high"), [(0, 3), (0, 1), (1, 3)])
def test_votes(cuda_device, low, high):
    values = np.random.default_rng(0).integers(low, high, 64, dtype=np.int32)
    out = run(INTRINSICS, "votes", 1, 64, values, np.zeros((64, 8), np.uint32))
    bits = 1 << np.arange(32)
    for thread, row in enumerate(out):
        warp = values.reshape(2, 32)[thread // 32]
        ballot, equal = bits[warp != 0].sum(), bits[warp == values[thread]].sum()
        assert list(row[:4]) == [ballot, warp.any(), warp.all(), equal]
        assert list(row[4:7]) == [np.count_nonzero(values), values.any(), values.all()]
        assert row[7] == ballot & (0x55555555 << thread % 2)


def test_atomics(cuda_device):
    values = np.random.default_rng(0).integers(1, 2**50, 256, dtype=np.uint64)
    out = run(INTRINSICS, "atomics", 4, 64, values, np.array([0, 2**63, 0, 0], np.uint64))
    assert list(out) == [values.sum(), values.min(), values.max(), values.sum()]


@pytest.mark.parametrize("wide", [1 / 3, -1 / 3, 0.7, -0.7, 1e39, -1e39])
def test_directed_rounding_and_bits(cuda_device, wide):
    out = run(INTRINSICS, "rounding", 1, 1, 1.0, 1e-20, wide, np.zeros(7, np.float32))
    assert list(out[:3]) == [1, 1 + 2**-23, 1]
    assert float(out[3]) < wide < float(out[4])
    assert abs(np.diff(out[3:5].view(np.int32))) == 1
    assert list(out[5:]) == [1, 32 + 4 + 64]


def test_float32_subnormals_are_flushed_and_products_are_fused(cuda_device):
    out = run(INTRINSICS, "fusing", 1, 1, 1 + 2**-12, 1e-20, 1e-40, np.zeros(3, np.float32))
    assert list(out) == [2**-11 + 2**-24, 0, 0]


def test_the_math_library(cuda_device):
    x = np.array([0.3, 2.5, 77.0, 1e15])
    out = run(INTRINSICS, "library", 1, 4, x, np.zeros((4, 7)))
    y = x.astype(np.float32).astype(np.float64)
    wide = [np.sin(x), x**1.3, np.log(x), np.exp(-x), x**-0.5]
    np.testing.assert_allclose(out.T[:5], wide, rtol=1e-14)
    np.testing.assert_allclose(out.T[5:], [np.log(y), np.exp(-y)], rtol=1e-5)


def test_integer_intrinsics(cuda_device):
    values = np.random.default_rng(0).integers(-(2**31), 2**31, 32, dtype=np.int32)
    out = run(INTRINSICS, "integers", 1, 32, values, np.zeros((32, 6), np.int32))
    parts, unsigned = values.view(np.int8).reshape(32, 4).astype(int), values.view(np.uint32)
    np.testing.assert_array_equal(out[:, 0], parts @ parts[0] + 7)
    np.testing.assert_array_equal(out[:, 1], values.byteswap())
    np.testing.assert_array_equal(out[:, 2], (unsigned.astype(np.uint64) * 1000) >> 32)
    np.testing.assert_array_equal(out[:, 3], np.fmod(values, 1 + np.arange(32)))
    np.testing.assert_array_equal(out[:, 4], [int(f"{x:032b}"[::-1], 2) >> 1 for x in unsigned])
    np.testing.assert_array_equal(out[:, 5], values.min())


@pytest.mark.parametrize(("dtype", "depth"), [(np.float16, 8), (np.int8, 16)])
def test_matrix_instructions(cuda_device, dtype, depth):
    rows = np.random.default_rng(0).integers(-128, 128, (16, depth)).astype(dtype)
    kernel = f"multiply_{dtype.__name__}"
    out = run(INTRINSICS, kernel, 1, 32, rows.view(np.uint32), np.zeros((8, 8)))
    np.testing.assert_array_equal(out, rows[:8].astype(float) @ rows[8:].astype(float).T)


def test_halves_round_to_nearest(cuda_device):
    values = np.array([1 + 2**-11, 1 + 3 * 2**-11, -0.1, 65519, 65520, 1e-7, 6.1e-5], np.float32)
    out = run(INTRINSICS, "to_halves", 1, len(values), values, np.zeros(len(values), np.uint16))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out.view(np.float16), values.astype(np.float16))


def test_a_warp_issues_what_its_busiest_lane_runs(emulated):
    emulated.issued["halve"] = Counter()
    run(INTRINSICS, "halve", 1, 64, np.arange(64, dtype=np.int32), np.ones(64))
    assert emulated.issued["halve"]["float64"] == 31 + 63
