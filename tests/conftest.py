"""Fixtures that run a test on the CPU, on emulated CUDA and, where there is one, on a GPU.

Each run carries a marker: ``-m cpu``, ``-m emulated`` or ``-m gpu`` selects it.
"""

import re
from contextlib import nullcontext
from functools import cache

import pytest

# Collecting doctests imports every module, and importing these puts a mock under real CuPy.
collect_ignore = [
    f"emulator/{name}.py" for name in ("first_fit", "mock_device", "real_cupy", "shadow")
]

_MARKERS = {"cpu": "cpu", "emulated": "emulated", "cuda": "gpu"}


@cache
def _has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


def _runs(*names):
    present = [name for name in names if name != "cuda" or _has_gpu()]
    return [pytest.param(name, marks=getattr(pytest.mark, _MARKERS[name])) for name in present]


def _emulate():
    from tests.emulator import emulate  # it needs CuPy, which the CPU's tests do without

    return emulate()


def _enter(name):
    with _emulate() if name == "emulated" else nullcontext():
        yield "cpu" if name == "cpu" else "cuda"


def pytest_addoption(parser):
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="give each GPU array its own allocation, so that compute-sanitizer sees its ends",
    )
    parser.addoption(
        "--every-variant",
        action="store_true",
        help="compile every variant of every kernel for each architecture that NVRTC knows",
    )
    parser.addoption(
        "--skip-missing",
        action="store_true",
        help="skip tests that import a package that is not installed, for machines with no network",
    )


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skip_if_missing(collector, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _skip_if_missing(item, (yield))


def _skip_if_missing(node, report):
    if report.failed and node.config.getoption("--skip-missing"):
        missing = re.search(
            r"No module named '(?!gpuclust|tests|bench|cupy)\w+'", report.longreprtext
        )
        if missing:
            report.outcome, report.longrepr = "skipped", (str(node.path), 1, missing[0])
    return report


def pytest_configure(config):
    if config.getoption("--no-memory-pool"):
        import cupy

        cupy.cuda.set_allocator(None)
    for name, marker in _MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: the {name} run of a test")


@pytest.fixture(params=_runs("cpu", "emulated", "cuda"))
def device(request):
    """The string to pass as ``device=``."""
    yield from _enter(request.param)


@pytest.fixture(params=_runs("emulated", "cuda"))
def cuda_device(request):
    """``"cuda"``. Import ``cupy`` and the CUDA backend inside the test, to get the right ones."""
    yield from _enter(request.param)


@pytest.fixture(params=_runs("emulated"))
def emulated():
    """The emulated card, with its counts of launches, syncs and bytes moved."""
    with _emulate() as gpu:
        yield gpu


@pytest.fixture
def backend(device):
    """The `Backend` of ``device``."""
    from gpuclust.backends import select_backend

    return select_backend(device)
