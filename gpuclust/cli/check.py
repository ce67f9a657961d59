"""``gpuclust check``: name the device and the versions, and hold each kernel against the CPU."""

import argparse
import os
import platform
from importlib import metadata
from typing import Any

from gpuclust import __version__
from gpuclust.backends import DeviceError, select_backend
from gpuclust.backends.check import compare_primitives
from gpuclust.cli.summary import print_summary

_PACKAGES = ("numpy", "scipy", "scikit-learn", "numba", "duckdb")


def _check_kernels(backend: Any) -> None:
    failed, total = [], 0
    for name, ok, detail in compare_primitives(backend):
        print_summary([("ok" if ok else "FAILED", f"{name}: {detail}" if detail else name)])
        total += 1
        if not ok:
            failed.append(name)
    if failed:
        raise RuntimeError(f"These differ from the CPU: {', '.join(failed)}. Use --device cpu.")
    print_summary([("Kernels", f"all {total} checks agree with the CPU")])


def check(arguments: argparse.Namespace) -> None:
    """Run the subcommand. With no GPU, only ``--device cuda`` is an error."""
    device, no_gpu = arguments.device, "--device cpu was given."
    try:
        backend: Any = select_backend("cuda" if device == "auto" else device)
    except DeviceError as error:
        if device == "cuda":
            raise
        backend, no_gpu = select_backend("cpu"), str(error)
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)
    versions = f"gpuclust {__version__}, Python {platform.python_version()}, {libraries}"
    host = f"{platform.system()} {platform.machine()}, {os.cpu_count()} processors"
    print_summary([("Device", backend.name), ("Host", host), ("Versions", versions)])
    if backend.name == "cpu":
        print_summary([("Kernels", f"not run. {no_gpu}")])
    else:
        print_summary([("GPU", ", ".join(f"{k}: {v}" for k, v in backend.describe().items()))])
        _check_kernels(backend)
