"""The one way to start a kernel. RawKernel checks nothing, so every argument is checked here."""

import operator
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from typing import Any

import cupy
import numpy as np

from gpuclust import progress
from gpuclust.backends.cuda.source import Parameter, load, signature

_DEFAULT_SHARED = 48 * 1024
_NULL = np.uint64(0)

Converter = Callable[[Any], Any]


def _pointer(label: str, dtype: np.dtype, device: int) -> Converter:
    def convert(value: Any) -> Any:
        if value is None:
            return _NULL
        if not isinstance(value, cupy.ndarray):
            raise TypeError(f"{label} must be a device array or None, not {type(value)}.")
        if value.dtype != dtype:
            raise TypeError(f"{label} must have dtype {dtype}, not {value.dtype}.")
        if not value.flags.c_contiguous:
            raise ValueError(f"{label} must be C-contiguous; its strides are {value.strides}.")
        if value.data.device_id != device and value.size:
            raise ValueError(f"{label} is on GPU {value.data.device_id}, not on GPU {device}.")
        return value

    return convert


def _integer(label: str, dtype: np.dtype) -> Converter:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def convert(value: Any) -> Any:
        if not isinstance(value, int | np.integer | np.bool_):
            raise TypeError(f"{label} must be a host integer ({dtype}), not {type(value)}.")
        if not low <= int(value) <= high:
            raise OverflowError(f"{label} is {value}, which does not fit in {dtype}.")
        return dtype.type(value)

    return convert


def _real(label: str, dtype: np.dtype) -> Converter:
    largest = float(np.finfo(dtype).max)

    def convert(value: Any) -> Any:
        if not isinstance(value, float | Real):
            raise TypeError(f"{label} must be a host number ({dtype}), not {type(value)}.")
        if largest < abs(float(value)) < np.inf:
            raise OverflowError(f"{label} is {value}, which does not fit in {dtype}.")
        return dtype.type(value)

    return convert


def _converter(kernel: str, parameter: Parameter, device: int) -> Converter:
    label = f"{kernel}: argument `{parameter.name}`"
    if parameter.pointer:
        return _pointer(label, parameter.dtype, device)
    return (_real if parameter.dtype.kind == "f" else _integer)(label, parameter.dtype)


class _Kernel:
    """One variant of a kernel on one device."""

    def __init__(self, text: str, name: str, device: int) -> None:
        self.converters = [_converter(name, each, device) for each in signature(text, name)]
        self.raw = cupy.RawKernel(text, name)
        self.shared_limit = -1  # until it is compiled

    def allow_shared(self, shared: int) -> None:
        """Static and dynamic shared memory may together pass 48 KiB only on request."""
        if shared + self.raw.shared_size_bytes > _DEFAULT_SHARED:
            self.raw.max_dynamic_shared_size_bytes = shared
        self.shared_limit = shared


@cache
def _kernel(device: int, source: str, name: str, defines: tuple[tuple[str, Any], ...]) -> _Kernel:
    return _Kernel(load(source, dict(defines)), name, device)


def _extent(size: int | tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(operator.index, size)) if isinstance(size, tuple) else (operator.index(size),)


def launch(
    source: str,
    kernel: str,
    grid: int | tuple[int, ...],
    block: int | tuple[int, ...],
    *args: Any,
    defines: Mapping[str, Any] | None = None,
    shared: int = 0,
) -> None:
    """Queue ``kernel`` of ``kernels/<source>.cu`` on the current device and stream.

    Parameters
    ----------
    source, kernel : str
        The file's stem, and an ``extern "C" __global__ void`` function in it.
    grid, block : int or tuple of int
        A grid with a 0 in it launches nothing.
    *args
        For a pointer, a C-contiguous device array of its dtype, or None for null. CuPy gives an
        empty array a null pointer too. For a scalar, a host number that fits its type.
    defines : dict, optional
        Macros: ints, strs, or dtypes, which become C types. Each set is compiled once.
    shared : int
        Bytes of dynamic shared memory per block.
    """
    variant = tuple(defines.items()) if defines else ()
    compiled = _kernel(cupy.cuda.runtime.getDevice(), source, kernel, variant)
    if len(args) != len(compiled.converters):
        raise TypeError(f"{kernel} takes {len(compiled.converters)} arguments, not {len(args)}.")
    checked = tuple([convert(arg) for convert, arg in zip(compiled.converters, args, strict=True)])
    grid, block, shared = _extent(grid), _extent(block), operator.index(shared)
    if min(grid) < 0 or min(block) < 1 or shared < 0:
        raise ValueError(f"{kernel}: cannot launch grid {grid}, block {block}, shared {shared}.")
    if 0 in grid:  # CuPy would launch one block
        return
    if shared > compiled.shared_limit:
        with progress.note(f"compiling {source}.cu"):  # reading its attributes does that
            compiled.allow_shared(shared)
    compiled.raw(grid, block, checked, shared_mem=shared)
