"""Compiles the kernels for real GPUs, which needs no driver."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cupy_backends.cuda.libs import nvrtc  # also where `cupy` is the stand-in

ARCHITECTURES = (75, 80, 90, 100, 120)  # one of each generation
KERNELS = Path(__file__).resolve().parents[2] / "kernels"
SOURCES = sorted(path.stem for path in KERNELS.glob("*.cu"))

# What RawKernel passes
_OPTIONS = ("--std=c++17", "--device-as-default-execution-space", "-ftz=true")
_REPORT = re.compile(
    r"Function properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
    r".*?Used (\d+) registers(?:.*?(\d+) bytes smem)?"
)


class Resources(NamedTuple):
    """What a kernel needs; all but the registers are in bytes."""

    stack: int
    spilled: int
    registers: int
    static_shared: int


def variants(source):
    """The define sets of a file's ``// variant:`` lines, or the empty set if it has none."""
    lines = re.findall(r"^// variant:(.*)$", (KERNELS / f"{source}.cu").read_text(), re.MULTILINE)
    return [dict(re.findall(r"(\w+)=(.*?)(?=\s+\w+=|\s*$)", line)) for line in lines] or [{}]


def every_architecture():
    """All that this NVRTC knows and the backend accepts."""
    return [each for each in nvrtc.getSupportedArchs() if each >= ARCHITECTURES[0]]


def describe():
    """The compiler and its version."""
    return "NVRTC {}.{}".format(*nvrtc.getVersion())


def _compile(text, options, fetch):
    """What ``fetch`` takes from the compiled program, and the log."""
    program = nvrtc.createProgram(text, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*_OPTIONS, *options))
        return fetch(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        raise RuntimeError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def ptx(text, architecture):
    """The PTX from which a card's code is assembled, with its source lines."""
    options = f"-arch=compute_{architecture}", "-lineinfo"
    return _compile(text, options, nvrtc.getPTX)[0].rstrip(b"\0").decode()


@cache
def assemble(text, architecture=90):
    """The cubin of the text that `load` gives, and the `Resources` of each kernel by name."""
    # Without --no-cache, a machine with a driver would answer from its cache, with no report.
    extra = ("--no-cache",) if nvrtc.getVersion() >= (12, 9) else ()
    options = (*extra, f"-arch=sm_{architecture}", "--ptxas-options=-v")
    cubin, log = _compile(text, options, nvrtc.getCUBIN)
    found = _REPORT.findall(log)
    return cubin, {name: Resources(*(int(n or 0) for n in sizes)) for name, *sizes in found}


def resources(text, architecture=90):
    return assemble(text, architecture)[1]
