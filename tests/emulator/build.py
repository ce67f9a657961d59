"""Kernel text to a shared library, by NVRTC, `ptx.to_cpp` and g++; cached on disk by content."""

import ctypes
import fcntl
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path

from tests.emulator import nvrtc, ptx

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("GPUCLUST_EMULATOR_CACHE", Path.home() / ".cache/gpuclust-emulator"))

_COMMON = ["g++", "-std=c++17", "-shared", "-fPIC", "-fno-exceptions", "-fno-strict-aliasing"]
_COMMON += ["-ffp-contract=off", "-fno-math-errno", "-fcf-protection=none", "-pipe", f"-I{HERE}"]
_RUNTIME_FLAGS = ["-O2", "-frounding-math", "-Wl,-Bsymbolic", "-fno-semantic-interposition"]
_KERNEL_FLAGS = ["-Og", "-w", "-fwrapv", "-fno-plt", "-nostdlib", "-Wl,--no-undefined"]


class CompileError(Exception):
    """g++ refused a translated kernel."""


def _run(command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise CompileError(done.stderr[:6000])
    return done.stdout


def _cached(suffix, inputs, make):
    """The file that ``make(path)`` writes for these inputs."""
    path = CACHE / (hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # a second worker waits instead of building it too
            if not path.exists():
                make(path.with_suffix(".partial"))
                path.with_suffix(".partial").replace(path)
    return path


@cache
def _runtime_path():
    """Its name stands for every file that shapes a build."""
    sources = sorted(HERE.glob("*.cpp"))
    tools = [HERE / f"{name}.py" for name in ("build", "instructions", "nvrtc", "ptx")]
    inputs = [path.read_text() for path in [*sources, *sorted(HERE.glob("*.h")), *tools]]
    return _cached(
        ".so",
        [_run(["g++", "--version"]), *inputs],
        lambda out: _run([*_COMMON, *_RUNTIME_FLAGS, *sources, "-o", out]),
    )


@cache
def runtime():
    # PyDLL keeps the GIL, so that launches from several threads cannot overlap.
    return ctypes.PyDLL(str(_runtime_path()))


@cache
def load_kernel(text, name, compute_capability, counted):
    """The address of the `Kernel` record of one kernel of ``text``."""
    inputs = [text, nvrtc.describe(), str(compute_capability)]

    def build(out):
        module = _cached(
            ".ptx", inputs, lambda at: at.write_text(nvrtc.ptx(text, compute_capability))
        )
        files = ["-xc++", "-", "-xnone", _runtime_path(), "-lm", "-lc", "-lgcc", "-o", out]
        _run([*_COMMON, *_KERNEL_FLAGS, *files], ptx.to_cpp(module.read_text(), name, counted))

    library = ctypes.PyDLL(
        str(_cached(".so", [*inputs, name, str(counted), str(_runtime_path())], build))
    )
    return ctypes.addressof(ctypes.c_char.in_dll(library, "kernel"))
