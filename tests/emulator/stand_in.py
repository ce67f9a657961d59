"""Assembles the modules that stand in for ``cupy`` and ``cupyx``, and swaps them in."""

import sys
from contextlib import contextmanager, nullcontext
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

import numpy as np

import gpuclust.backends
from tests.emulator import functions, lanczos, nvrtc, sparse
from tests.emulator.gpu import OutOfMemoryError, gpu
from tests.emulator.raw_kernel import RawKernel

_MULTIPROCESSORS = 2  # few, so that grids sized by it stay small and their strided loops go round


def _synchronize():
    gpu.syncs += 1


class Stream:
    def synchronize(self):
        _synchronize()


class Device(nullcontext):
    id = 0
    compute_capability = property(lambda self: str(gpu.compute_capability))

    def __init__(self, device=None):
        super().__init__(self)

    def synchronize(self):
        _synchronize()

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": _MULTIPROCESSORS,
            "MaxSharedMemoryPerBlock": 48 << 10,
            "MaxSharedMemoryPerBlockOptin": gpu.max_shared_bytes,
        }


class MemoryPool:
    def malloc(self, size):
        raise NotImplementedError("The stand-in's arrays are NumPy's")

    def free_all_blocks(self):
        gpu.pool_flushes += 1

    def free_bytes(self):
        return 0

    def used_bytes(self):
        return 0

    def total_bytes(self):
        return 0

    def get_limit(self):
        return 0


_POOL = MemoryPool()


class CUDARuntimeError(RuntimeError):
    pass


def _properties(device):
    major, minor = divmod(gpu.compute_capability, 10)
    return {
        "name": b"Emulated GPU",
        "major": major,
        "minor": minor,
        "multiProcessorCount": _MULTIPROCESSORS,
        "sharedMemPerBlockOptin": gpu.max_shared_bytes,
    }


CONTENTS = {
    "cupy": {
        **functions.NAMES,
        "__version__": "0+emulated",
        "RawKernel": RawKernel,
        "get_default_memory_pool": lambda: _POOL,
        "is_available": lambda: True,
    },
    "cupy.linalg": functions.routines(functions.LINALG_ROUTINES, np.linalg),
    "cupy.cuda": {
        "Device": Device,
        "Stream": Stream,
        "get_allocator": lambda: _POOL.malloc,
        "get_current_stream": lambda: Stream(),
    },
    "cupy.cuda.memory": {"OutOfMemoryError": OutOfMemoryError, "MemoryPool": MemoryPool},
    "cupy.cuda.runtime": {
        "CUDARuntimeError": CUDARuntimeError,
        "deviceSynchronize": _synchronize,
        "driverGetVersion": lambda: 13000,
        "runtimeGetVersion": lambda: 13000,
        "getDevice": lambda: 0,
        "getDeviceCount": lambda: 1,
        "getDeviceProperties": _properties,
        "memGetInfo": lambda: (gpu.free_bytes, gpu.free_bytes),
    },
    "cupyx": {"errstate": lambda *, linalg: nullcontext()},
    "cupyx.scipy": {},
    "cupyx.scipy.sparse": sparse.NAMES,
    "cupyx.scipy.sparse.linalg": {"eigsh": lanczos.eigsh, "LinearOperator": lanczos.LinearOperator},
}


def _assemble():
    modules = {}
    for name, contents in CONTENTS.items():
        modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        vars(modules[name]).update(contents)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, modules[name])
    return modules


# Whichever set is not in sys.modules. The backend binds its cupy on import, so each has its own.
_parked = _assemble()


def _swap():
    roots = ("cupy.", "cupyx.", "gpuclust.backends.cuda.")
    names = [name for name in list(sys.modules) if "cu" in name and f"{name}.".startswith(roots)]
    leaving = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(_parked)
    vars(gpuclust.backends).pop("cuda", None)
    if "gpuclust.backends.cuda" in _parked:
        gpuclust.backends.cuda = _parked["gpuclust.backends.cuda"]
    _parked.clear()
    _parked.update(leaving)


@contextmanager
def emulate():
    """Inside, ``device="cuda"`` runs on the emulator. Gives its settings and counts."""
    if getattr(sys.modules.get("cupy"), "RawKernel", None) is RawKernel:
        yield gpu
        return
    nvrtc.describe()  # CuPy 14.2 finds the library through the real `cupy`
    gpu.__init__()
    _swap()
    try:
        yield gpu
    finally:
        _swap()


@contextmanager
def suspended():
    """Within `emulate`, lets real CuPy import its own modules."""
    _swap()
    try:
        yield
    finally:
        _swap()
