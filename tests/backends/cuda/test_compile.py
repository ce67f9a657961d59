"""Every kernel compiles for every supported GPU, and spills no register."""

import pytest

from gpuclust.backends.cuda.source import load, signature
from tests.emulator import sass
from tests.emulator.nvrtc import (
    ARCHITECTURES,
    SOURCES,
    assemble,
    every_architecture,
    resources,
    variants,
)


def pytest_generate_tests(metafunc):
    if "architecture" in metafunc.fixturenames:
        in_full = metafunc.config.getoption("--every-variant")
        metafunc.parametrize("architecture", every_architecture() if in_full else ARCHITECTURES)


def usual_variants(source, architecture):
    """Every variant for an H100, the float32 ones for the ends of the range, else the first."""
    stages = ("0", {75: "1", 120: "2"}.get(architecture, "4"))  # those that the card launches
    listed = [defines for defines in variants(source) if defines.get("STAGES", "0") in stages]
    single = [defines for defines in listed if defines.get("REAL") != "double"]
    return {90: listed, 75: single, 120: single}.get(architecture, listed[:1])


@pytest.mark.parametrize("source", SOURCES)
def test_kernels_fit_in_registers(pytestconfig, source, architecture):
    in_full = pytestconfig.getoption("--every-variant")
    for defines in variants(source) if in_full else usual_variants(source, architecture):
        text = load(source, defines)
        report = resources(text, architecture)
        assert report, "the file has no kernel"
        assert not {name: used for name, used in report.items() if used.spilled}, defines
        for kernel in report:
            assert signature(text, kernel), "the launcher must be able to read the parameters"


def test_the_wide_filters_loop_is_mostly_products_and_their_loads():
    text = load("cell_search", {"REAL": "float", "TENSOR": 1, "STAGES": 4})
    cubin, report = assemble(text, 90)
    loop = sass.hot_loop(sass.disassemble(cubin)["cell_search"])
    assert loop["tensor"] == 64 and loop["all"] < 160 and not loop["float64"]
    assert sass.resident_warps(report["cell_search"], 128, 4 << 14) == 8


def test_spills_and_errors_are_reported():
    crowded = """
    extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* x) {
        float held[64];
        #pragma unroll
        for (int i = 0; i < 64; ++i) held[i] = x[i];
        #pragma unroll
        for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
    }"""
    used = resources(crowded)["crowded"]
    assert used.registers == 32 and used.spilled > 0
    with pytest.raises(RuntimeError, match="INFINITY"):
        resources(crowded.replace("held[63 - i]", "INFINITY"))


@pytest.mark.parametrize("branch", [0, 1])
def test_errors_name_the_line_after_conditional_includes(tmp_path, branch):
    lines = ["#if BRANCH", '#include "common.cuh"', "#else", '#include "ptx.cuh"', "#endif", "slip"]
    (tmp_path / "own.cu").write_text("\n".join(lines))
    with pytest.raises(RuntimeError, match=r"own\.cu\(6\)"):
        resources(load(str(tmp_path / "own"), {"BRANCH": branch}))
