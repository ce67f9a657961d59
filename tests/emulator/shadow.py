"""Repeats each call of the stand-in on real CuPy, over the mock device. Import this first.

The stand-in supplies the values. Real CuPy shows whether it takes the call, which dtype, shape and
layout it gives, and what it compiles, launches and waits for. Sparse matrices need cuSPARSE, and
products and factorisations cuBLAS and cuSOLVER, so they are not repeated.
"""

from tests.emulator.mock_device import mock  # isort: skip

import sys
import traceback
import warnings
from collections import Counter, defaultdict
from functools import wraps
from pathlib import Path

import cupy
import numpy as np

import gpuclust
from tests.emulator import functions, stand_in
from tests.emulator.arrays import ndarray
from tests.emulator.gpu import gpu
from tests.emulator.raw_kernel import RawKernel

_PACKAGE = str(Path(gpuclust.__file__).parent)
_PLAIN_METHODS = """__init__ __len__ __iter__ __repr__ __format__ __reduce__ __array__
    __array_ufunc__ __array_function__ __dlpack__ __dlpack_device__"""
_IN_LIBRARIES = {"matmul", "__matmul__", "__rmatmul__", "dot", "tensordot", "einsum", "inner"}
_NO_LAUNCH = {"empty", "empty_like", "ravel", "reshape", "ascontiguousarray", "astype", "transpose"}

differences = {}  # by line of gpuclust and name of the call
costs = defaultdict(Counter)  # by line of gpuclust: "launches" and "syncs"
compiled = []  # (line of gpuclust, `Compiled`)
_inside = []


def _real(value):
    """A real array of the same layout, for each of the stand-in's."""
    if isinstance(value, ndarray):
        reaches = [stride * (n - 1) for stride, n in zip(value.strides, value.shape, strict=True)]
        memory = cupy.cuda.alloc(sum(map(abs, reaches)) + value.itemsize)
        start = -sum(reach for reach in reaches if reach < 0)
        return cupy.ndarray(value.shape, value.dtype, memory + start, value.strides)
    if isinstance(value, slice):
        parts = value.start, value.stop, value.step
        return slice(*(int(part._host) if isinstance(part, ndarray) else part for part in parts))
    if isinstance(value, RawKernel):
        return vars(value).setdefault("real", cupy.RawKernel(value.code, value.name))
    return type(value)(map(_real, value)) if type(value) in (tuple, list) else value


def _form(value):
    if isinstance(value, ndarray | cupy.ndarray):
        return value.shape, value.dtype.name, "C" if value.flags.c_contiguous else "strided"
    return tuple(map(_form, value)) if isinstance(value, tuple | list) else None


def _scalar(name, args, result):
    """The number that real CuPy reads back in order to size this result."""
    if name == "bincount":
        return int(args[0]._host.max(initial=0))
    if name in ("__getitem__", "__setitem__"):
        keys = args[1] if isinstance(args[1], tuple) else args[1:2]
        masks = [key for key in keys if isinstance(key, ndarray) and key.dtype == bool]
        return int(masks[0]._host.sum()) if masks else 0
    if name in ("flatnonzero", "nonzero", "argwhere", "unique", "repeat", "where"):
        return (result[0] if isinstance(result, tuple) else result).size
    return 0


def _caller():
    """The line of gpuclust that is to blame: if possible, not that of a small helper."""
    helper = None
    for frame, number in traceback.walk_stack(sys._getframe()):
        if (path := frame.f_code.co_filename).startswith(_PACKAGE):
            line = f"{path[len(_PACKAGE) + 1 :]}:{number}"
            if not path.endswith(("launch.py", "device.py", "masks.py", "vectors.py")):
                return line
            helper = helper or line
    return helper


def _repeat(line, name, real, args, kwargs, result):
    mock.scalar = _scalar(name, args, result)
    try:
        with stand_in.suspended(), warnings.catch_warnings(action="error"):
            found = real(*_real(args), **{key: _real(value) for key, value in kwargs.items()})
    except Exception as error:
        differences[line, name] = f"real CuPy raises {error!r}"
    else:
        if _form(found) != _form(result):
            differences[line, name] = f"real CuPy gives {_form(found)}, not {_form(result)}"
    compiled.extend((line, each) for each in mock.compiled)


def _shadowed(name, own, real):
    @wraps(own, updated=())
    def call(*args, **kwargs):
        if _inside or not (line := _caller()):
            return own(*args, **kwargs)
        _inside.append(name)
        try:
            operations, syncs = gpu.operations, gpu.syncs
            result = own(*args, **kwargs)
            mock.calls.clear()
            mock.compiled.clear()
            if result is not NotImplemented and real and name not in _IN_LIBRARIES:
                _repeat(line, name, real, args, kwargs, result)
        finally:
            _inside.pop()
        # The mock does not see CUB, Thrust or cuBLAS at work, so a call of theirs counts once.
        seen = mock.calls["fill"] or mock.calls["copy"] or name in _NO_LAUNCH
        unseen = gpu.operations > operations and not seen
        costs[line]["launches"] += max(mock.calls["launch"] + mock.calls["sort"], unseen)
        costs[line]["syncs"] += max(mock.calls["sync"], gpu.syncs - syncs)
        return result

    return call


def _method(name):
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


def _fuse(**options):
    """While real CuPy traces the function, the stand-in's module holds CuPy's names."""
    module = sys.modules["cupy"]

    def traced(function, *args):
        own = dict(vars(module))
        vars(module).update({name: getattr(cupy, name) for name in functions.NAMES})
        try:
            return function(*args)
        finally:
            vars(module).update(own)

    def fuse(function):
        real = cupy.fuse(**options)(lambda *args: traced(function, *args))
        return _shadowed("fuse", functions.fuse(**options)(function), real)

    return fuse


def _install():
    for name, own in list(vars(ndarray).items()):
        if callable(own) and name not in _PLAIN_METHODS.split():
            setattr(ndarray, name, _shadowed(name, own, _method(name)))
    RawKernel.__call__ = _shadowed("RawKernel", RawKernel.__call__, _method("__call__"))
    stand_in.Stream.synchronize = _shadowed("synchronize", stand_in.Stream.synchronize, None)
    with stand_in.emulate():
        module = sys.modules["cupy"]
    for name, own in functions.NAMES.items():
        if callable(own) and not isinstance(own, type) and own is not getattr(np, name, None):
            call = _shadowed(name, own, getattr(cupy, name))
            if isinstance(own, functions.ufunc):
                for method in ("at", "reduce", "accumulate", "reduceat", "outer"):
                    real = getattr(getattr(cupy, name), method, None)
                    setattr(call, method, _shadowed(method, getattr(own, method), real))
            setattr(module, name, call)
    module.fuse = _fuse
    for name, own in stand_in.CONTENTS["cupy.linalg"].items():
        setattr(
            module.linalg, name, _shadowed(name, own, cupy.linalg.norm if name == "norm" else None)
        )


_install()
