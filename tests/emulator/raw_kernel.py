"""``cupy.RawKernel`` on the emulator."""

import ctypes
import math
from array import array
from ctypes import c_char, c_char_p, c_uint, c_uint64, c_void_p
from functools import cached_property

import numpy as np

from tests.emulator.arrays import ndarray
from tests.emulator.build import load_kernel, runtime
from tests.emulator.gpu import gpu

_DEFAULT_SHARED = 48 << 10
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


class KernelError(Exception):
    """A launch that a GPU would refuse, or that would have undefined behaviour on one."""


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("arguments", c_char_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("seed", c_uint64),
        ("dynamic_bytes", c_uint64),
        ("arrays", c_void_p),
        ("n_arrays", c_uint64),
        ("issued", c_uint64),
        ("issued_in_float64", c_uint64),
        ("error", c_char * 640),
    )


class _Kernel(ctypes.Structure):
    """As in ``runtime.h``."""

    _fields_ = (
        ("entry", c_void_p),
        ("sites", c_void_p),
        ("shared_sizes", c_void_p),
        ("n_shared", c_uint),
        ("tables", c_void_p),
        ("n_tables", c_uint),
        ("static_bytes", c_uint),
        ("max_threads", c_uint),
        ("parameter_sizes", c_char_p),
    )


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name = code, name
        self._dynamic_limit = None

    @property
    def _function(self):
        counted = self.name in gpu.issued
        return _Kernel.from_address(
            load_kernel(self.code, self.name, gpu.compute_capability, counted)
        )

    @cached_property
    def _parameters(self):
        """Each as NumPy's kind and size, such as "i4"; "p8" for a pointer."""
        from gpuclust.backends.cuda.source import signature

        codes = ["p8" if p.pointer else p.dtype.str[1:] for p in signature(self.code, self.name)]
        assert "".join(code[1] for code in codes) == self._function.parameter_sizes.decode()
        return codes

    @property
    def shared_size_bytes(self):
        return self._function.static_bytes

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._dynamic_limit or _DEFAULT_SHARED - self.shared_size_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        self._require_shared(size, gpu.max_shared_bytes - self.shared_size_bytes)
        self._dynamic_limit = size

    def _require_shared(self, size, limit):
        if size > limit:
            raise KernelError(f"{self.name}: {size} bytes of shared memory; the limit is {limit}")

    def _pack(self, args):
        """Each argument in 8 bytes, and the (address, size) of each array among them."""
        words, spans = [], array("Q")
        for position, (code, arg) in enumerate(zip(self._parameters, args, strict=True)):
            if isinstance(arg, ndarray):
                given, address = "p8", arg.data.ptr
                spans.extend((address, arg.nbytes))
                words.append(address.to_bytes(8, "little"))
            else:
                scalar = np.asarray(arg)  # a Python int arrives as 64 bits, a float as double
                given = "p8" if code == "p8" and arg == 0 else scalar.dtype.str[1:]
                words.append(scalar.tobytes().ljust(8, b"\0"))
            if given != code:
                raise KernelError(f"{self.name}: argument {position} is {given}, not {code}")
        return b"".join(words), spans

    def __call__(self, grid, block, args, *, shared_mem=0):
        function = self._function
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        within = all(
            0 < n <= most for n, most in zip(grid + block, _MAX_GRID + _MAX_BLOCK, strict=True)
        )
        if not within or math.prod(block) > function.max_threads:
            raise KernelError(f"{self.name}: grid {grid} or block {block} is past a launch limit")
        self._require_shared(shared_mem, self.max_dynamic_shared_size_bytes)
        self._require_shared(shared_mem + function.static_bytes, gpu.max_shared_bytes)
        words, spans = self._pack(args)
        gpu.kernels[self.name] += 1
        gpu.shapes[self.code, self.name] = math.prod(block), shared_mem
        gpu.seed += 1
        launch = _Launch(
            ctypes.addressof(function),
            words,
            grid,
            block,
            gpu.seed * 0x9E3779B97F4A7C15 % 2**64,
            shared_mem,
            spans.buffer_info()[0],
            len(spans) // 2,
        )
        runtime().run_grid(ctypes.byref(launch))
        if self.name in gpu.issued:
            gpu.issued[self.name].update(all=launch.issued, float64=launch.issued_in_float64)
        if launch.error:
            raise KernelError(f"{self.name}: {launch.error.decode()}")
