"""Every kernel compiles for every supported GPU, and spills no register on an H100."""

import pytest

from gpuclust.backends.cuda.source import KERNEL_HEAD, load, signature, without_comments
from tests.emulator.nvrtc import ARCHITECTURES, SOURCES, resources, variants


@pytest.mark.parametrize("source", SOURCES)
def test_every_variant_fits_in_registers(source):
    for defines in variants(source):
        text = load(source, defines)
        report = resources(text, 90)
        assert report, "the file has no kernel"
        assert not {name: used for name, used in report.items() if used.spilled}, defines
        for kernel in report:
            assert signature(text, kernel), "the launcher must be able to read the parameters"


@pytest.mark.parametrize("source", SOURCES)
def test_every_architecture(source):
    text = load(source, variants(source)[0])
    declared = {head["name"] for head in KERNEL_HEAD.finditer(without_comments(text))}
    for architecture in set(ARCHITECTURES) - {90}:
        built = set(resources(text, architecture))
        assert built and built <= declared, architecture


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
