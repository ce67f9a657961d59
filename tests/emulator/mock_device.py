"""Gives real CuPy a device with no GPU behind it. Import this before ``cupy``.

Its memory is the host's, and its kernels are counted and do nothing. CuPy's Cython modules reach
the driver through tables of C functions, which they read when they are imported.
"""

import ctypes
import os
import re
import time
from collections import Counter
from typing import NamedTuple

from cupy_backends.cuda.api import driver, runtime

_DEVICE_TO_HOST = 2
_ATTRIBUTES = {10: 32, 16: 132, 75: 9, 76: 0}  # warp size, multiprocessors, capability 9.0


class Compiled(NamedTuple):
    """One run of NVRTC."""

    name: str
    kind: str  # "own", "CUB" or "CuPy"
    seconds: float


class Mock:
    """Settings and counts."""

    def __init__(self):
        self.calls = Counter()  # of "launch", "fill", "copy", "sort", "sync" and "malloc"
        self.compiled = []
        self.compiles = False  # whether NVRTC really runs
        self.scalar = None  # what a download of one number gives, since no kernel computes it


mock = Mock()

_libc, _api = ctypes.CDLL(None), ctypes.pythonapi
_libc.calloc.restype, _libc.calloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t] * 2
_libc.free.argtypes = [ctypes.c_void_p]
_api.PyCapsule_GetName.restype, _api.PyCapsule_GetName.argtypes = (
    ctypes.c_void_p,
    [ctypes.py_object],
)
_api.PyCapsule_New.restype, _api.PyCapsule_New.argtypes = ctypes.py_object, [ctypes.c_void_p] * 3


def _c_type(declaration):
    plain = {"PyObject *": ctypes.py_object, "int": ctypes.c_int, "unsigned int": ctypes.c_int}
    return plain.get(declaration.replace("__pyx_skip_dispatch", "").strip(), ctypes.c_ssize_t)


def _replace(module, name, function):
    """For callers in Python and in Cython."""
    setattr(module, name, function)
    original = module.__pyx_capi__.get(name)
    if original is None:
        return
    signature = _api.PyCapsule_GetName(original)
    result, listed = re.match(r"(.*?)\((.*)\)", ctypes.string_at(signature).decode()).groups()
    parameters = [each for each in listed.split(",") if each != "void"]
    own = sum("skip_dispatch" not in each and "opt_args" not in each for each in parameters)
    prototype = ctypes.PYFUNCTYPE(_c_type(result), *map(_c_type, parameters))
    callback = prototype(lambda *args: function(*args[:own]) or 0)
    _api.Py_IncRef(ctypes.py_object((callback, original)))  # arrays are freed late in shutdown
    module.__pyx_capi__[name] = _api.PyCapsule_New(callback, signature, None)


def _giving(result=None, counted=None):
    def function(*args, **kwargs):
        if counted:
            mock.calls[counted] += 1
        return result

    return function


def _allocate(size, flags=None):
    return _libc.calloc(size, 1)


def _copy(target, source, size, kind, stream=None):
    mock.calls["sync" if kind == _DEVICE_TO_HOST else "copy"] += 1
    if kind == _DEVICE_TO_HOST and mock.scalar is not None and size in (1, 4, 8):
        source = (mock.scalar if size > 1 else 0).to_bytes(size, "little")
    ctypes.memmove(target, source, size)


_IDLE = """setDevice _ensure_context streamIsCapturing streamSynchronize deviceSynchronize
    eventDestroy eventRecord eventQuery eventSynchronize pointerGetMemoryType getDevice"""
_RUNTIME = {
    **dict.fromkeys(_IDLE.split(), _giving(0)),
    **dict.fromkeys(["getDeviceCount", "eventCreate", "eventCreateWithFlags"], _giving(1)),
    **dict.fromkeys(["driverGetVersion", "runtimeGetVersion"], _giving(13000)),
    **dict.fromkeys(["malloc", "hostAlloc"], _allocate),
    **dict.fromkeys(["free", "freeHost"], lambda address, free=_libc.free: free(address) and None),
    **dict.fromkeys(["memcpy", "memcpyAsync"], _copy),
    **dict.fromkeys(["memset", "memsetAsync"], _giving(counted="fill")),
    "memGetInfo": _giving((1 << 30, 16 << 30)),
    "deviceGetAttribute": lambda attribute, device: _ATTRIBUTES.get(attribute, 0),
    "getDeviceProperties": _giving({"name": b"Mock", "major": 9, "minor": 0, "warpSize": 32}),
}
_DRIVER = {
    **dict.fromkeys(["moduleLoadData", "moduleGetFunction", "ctxGetCurrent"], _giving(1)),
    **dict.fromkeys(["moduleUnload", "funcGetAttribute", "funcSetAttribute"], _giving(0)),
    "launchKernel": _giving(counted="launch"),
}


def _install():
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # so that nothing false reaches the user's cache
    for module, functions in (runtime, _RUNTIME), (driver, _DRIVER):
        for name, function in functions.items():
            _replace(module, name, function)

    from cupy.cuda import compiler, thrust

    thrust.sort = thrust.argsort = thrust.lexsort = _giving(counted="sort")
    compile_source = compiler._compile_using_nvrtc_no_warning

    def noting(source, *args, **kwargs):
        start = time.process_time()
        built = compile_source(source, *args, **kwargs) if mock.compiles else (b"\x7fELF", None)
        own = re.search(r'#line 1 "(\w+\.cu)"', source)
        name = own or re.search(r"__global__\s+void\s+(?:__launch_bounds__\S+\s+)?(\w+)", source)
        kind = "own" if own else "CUB" if "cub/block" in source else "CuPy"
        mock.compiled.append(Compiled(name[1] if name else "", kind, time.process_time() - start))
        return built

    compiler._compile_using_nvrtc_no_warning = noting


_install()
