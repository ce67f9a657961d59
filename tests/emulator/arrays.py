"""``cupy.ndarray`` over a NumPy array, as unwilling as CuPy's to mix with host data."""

import operator
import sys
from types import SimpleNamespace

import numpy as np

from tests.emulator.gpu import gpu

SCALARS = (bool, int, float, complex, np.generic)
_DLPACK_CUDA = 2


def wrap(result):
    """NumPy's result as CuPy would give it: even a scalar stays on the device."""
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(wrap, result))
    host = np.asarray(result)
    if host.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {host.dtype}")
    if host.base is None:
        gpu.allocate(host.nbytes)
    return ndarray(host)


def unwrap(value):
    """The NumPy array behind a device array; it must be one."""
    if not isinstance(value, ndarray):
        raise TypeError(f"Unsupported type {type(value)}: expected a device array")
    return value._host


def operand(value):
    """A device array or a host scalar."""
    return value if isinstance(value, SCALARS) else unwrap(value)


def compute(function, *args, **kwargs):
    """Run one of CuPy's own routines. None of them warns of overflow or division by zero."""
    gpu.operations += 1
    with np.errstate(all="ignore"):
        return wrap(function(*args, **kwargs))


def _flushed(host):
    """CuPy's kernels read and write float32 subnormals as 0. Only conversions do so here."""
    if host.dtype != np.float32:
        return host
    subnormal = (np.abs(host) < np.finfo(np.float32).tiny) & (host != 0)
    return host * ~subnormal if subnormal.any() else host


def host_index(key):
    """An index with its device arrays unwrapped. CuPy takes host arrays and lists here too."""
    if isinstance(key, tuple):
        return tuple(map(host_index, key))
    if isinstance(key, slice):
        parts = (key.start, key.stop, key.step)
        return slice(*(int(part) if isinstance(part, ndarray) else part for part in parts))
    if isinstance(key, list | np.ndarray):
        key = np.asarray(key, dtype=None if np.size(key) else np.intp)
        gpu.bytes_to_device += key.nbytes
    elif isinstance(key, ndarray):
        key = key._host
    if isinstance(key, np.ndarray) and key.dtype.kind == "b":
        gpu.download(8)  # the size of the selection
    return key


class ndarray:
    """Reductions and other methods that mirror a function are added by ``functions``."""

    __slots__ = ("__weakref__", "_host")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host):
        self._host = host

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    size = property(lambda self: self._host.size)
    nbytes = property(lambda self: self._host.nbytes)
    itemsize = property(lambda self: self._host.itemsize)
    strides = property(lambda self: self._host.strides)
    flags = property(lambda self: self._host.flags)
    T = property(lambda self: ndarray(self._host.T))
    device = property(lambda self: sys.modules["cupy"].cuda.Device())

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0, device_id=0)

    # Leaving the device

    def get(self, *, order="C"):
        gpu.download(self.nbytes)
        return self._host.copy(order)

    def set(self, arr):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise TypeError(f"{arr.dtype} {arr.shape} cannot be set to {self.dtype} {self.shape}")
        gpu.bytes_to_device += arr.nbytes
        self._host[...] = arr

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self):
        return self.get().tobytes()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, format_spec):
        return format(self.get(), format_spec)

    def __repr__(self):
        return repr(self._host)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    # Protocols

    @property
    def __cuda_array_interface__(self):
        return {**self._host.__array_interface__, "version": 3, "stream": 1}

    def __dlpack_device__(self):
        return (_DLPACK_CUDA, 0)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self._host.__dlpack__(max_version=max_version)

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        # A NumPy scalar on the left of a comparison arrives as a 0-d array.
        inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        return getattr(getattr(sys.modules["cupy"], ufunc.__name__), method)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy"))
        own = getattr(module, function.__name__, None)
        return NotImplemented if own is None or np.ndarray in types else own(*args, **kwargs)

    def __reduce__(self):
        return ndarray, (self.get(),)

    # Indexing. Where CuPy would wrap an index that is out of range, this raises.

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key):
        key = host_index(key)
        key = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, np.ndarray) for part in key):
            return compute(lambda: np.asarray(self._host[key], order="C"))
        return ndarray(self._host[key if ... in key else (*key, ...)])

    def __setitem__(self, key, value):
        key, value = host_index(key), operand(value)
        gpu.operations += 1
        if isinstance(key, np.ndarray) and key.dtype.kind != "b" and key.ndim == 1:
            # Which write to a repeated index survives is undefined on a GPU.
            gpu.seed += 1
            order = np.random.default_rng(gpu.seed).permutation(len(key))
            if np.ndim(value) == self.ndim and len(value) == len(key):
                key, value = key[order], value[order]
        with np.errstate(all="ignore"):
            self._host[key] = value

    # Methods whose arguments differ from those of the function of the same name

    def astype(self, dtype, order="K", *, copy=True):
        if not copy and dtype == self.dtype and order == "K":
            return self
        if dtype == self.dtype:
            return compute(self._host.astype, dtype, order, copy=copy)
        return compute(lambda: _flushed(_flushed(self._host).astype(dtype, order)))

    def copy(self, order="C"):
        return compute(self._host.copy, order)

    def view(self, dtype=None):
        return ndarray(self._host.view(dtype or self.dtype))

    def reshape(self, *shape, order="C"):
        return ndarray(self._host.reshape(*shape, order=order))

    def transpose(self, *axes):
        return ndarray(self._host.transpose(*axes))

    def flatten(self, order="C"):
        return compute(self._host.flatten, order)

    def fill(self, value):
        self[...] = value

    def clip(self, min=None, max=None):
        return sys.modules["cupy"].clip(self, min, max)

    def sort(self, axis=-1):
        gpu.operations += 1
        self._host.sort(axis)

    def partition(self, kth, axis=-1):
        gpu.operations += 1
        self._host.partition(kth, axis)


def _binary(function, reflected=False, in_place=False):
    def method(self, other):
        if not isinstance(other, (ndarray, np.ndarray, list, tuple, *SCALARS)):
            return NotImplemented
        pair = (operand(other), self._host) if reflected else (self._host, operand(other))
        result = compute(function, *pair)
        return self if in_place else result

    return method


def _unary(function):
    return lambda self: compute(function, self._host)


_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
for _name in _ARITHMETIC.split():
    _function = getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _binary(_function))
    setattr(ndarray, f"__r{_name}__", _binary(_function, reflected=True))
    if _name != "matmul":
        setattr(ndarray, f"__i{_name}__", _binary(getattr(operator, f"i{_name}"), in_place=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(ndarray, f"__{_name}__", _binary(getattr(operator, _name)))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _unary(getattr(operator, _name)))
ndarray.__divmod__ = _binary(divmod)
