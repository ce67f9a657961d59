"""The functions that the stand-in for ``cupy`` offers. Add a name here when a stage needs it."""

import inspect
import re
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.emulator.arrays import SCALARS, compute, host_index, ndarray, operand, unwrap, wrap
from tests.emulator.gpu import gpu

_POISON = np.array([0x7FFFA5A5], dtype=np.uint32).view(np.uint8)  # as in runtime.h

# The very objects that NumPy has
SHARED = """bool_ int8 int16 int32 int64 intp uint8 uint16 uint32 uint64 float16 float32 float64
    complex64 complex128 dtype generic number integer signedinteger unsignedinteger floating
    finfo iinfo issubdtype promote_types broadcast_shapes inf nan pi e newaxis"""

UFUNCS = """abs absolute add arccos arctan2 bitwise_and bitwise_or bitwise_xor cbrt ceil copysign
    arcsin cos divide divmod equal exp exp2 expm1 fabs floor floor_divide fmax fmin frexp greater
    greater_equal hypot invert isfinite isinf isnan ldexp left_shift less less_equal log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum mod
    multiply negative nextafter not_equal power reciprocal remainder right_shift rint sign signbit
    sin sqrt square subtract tanh true_divide trunc"""

# CuPy's parameters, in its order. A mark says what one takes: `!` a device array, `?` that or a
# host scalar, `+` a sequence of device arrays; with no mark, a plain host value. A trailing number
# is the count of host syncs in CuPy's implementation, where it has any.
ROUTINES = """
    arange(start stop step dtype) linspace(start stop num endpoint) eye(N M k dtype)
    identity(n dtype) zeros(shape dtype order) ones(shape dtype order) empty(shape dtype order)
    full(shape ?fill_value dtype order) zeros_like(!a dtype) ones_like(!a dtype)
    empty_like(!prototype dtype) full_like(!a ?fill_value dtype) copy(!a order)
    ascontiguousarray(!a dtype) asfortranarray(!a dtype) diag(!v k) tril(!m k) triu(!m k)
    triu_indices(n k m)1 tril_indices(n k m)1 diagonal(!a offset) trace(!a offset)

    ravel(!a order) transpose(!a axes) swapaxes(!a axis1 axis2) squeeze(!a axis)
    moveaxis(!a source destination) expand_dims(!a axis) broadcast_to(!array shape) flip(!a axis)
    roll(!a shift axis) tile(!A reps) repeat(!a repeats axis) append(!arr ?values axis)
    pad(!array pad_width mode * constant_values) split(!ary indices_or_sections axis)
    concatenate(+tup axis * dtype) stack(+tup axis * dtype) hstack(+tup) vstack(+tup)
    column_stack(+tup)

    sum(!a axis dtype !out keepdims) prod(!a axis dtype !out keepdims)
    mean(!a axis dtype !out keepdims) var(!a axis dtype !out ddof keepdims)
    std(!a axis dtype !out ddof keepdims) nansum(!a axis dtype !out keepdims)
    min(!a axis !out keepdims) max(!a axis !out keepdims) amin(!a axis !out keepdims)
    amax(!a axis !out keepdims) nanmin(!a axis !out keepdims)1 nanmax(!a axis !out keepdims)1
    ptp(!a axis !out keepdims) all(!a axis !out keepdims) any(!a axis !out keepdims)
    argmin(!a axis * keepdims) argmax(!a axis * keepdims) count_nonzero(!a axis)
    cumsum(!a axis dtype !out) cumprod(!a axis dtype !out) average(!a axis !weights)1
    median(!a axis * keepdims) quantile(!a ?q axis * method keepdims)1
    percentile(!a ?q axis * method keepdims)1 diff(!a n axis ?prepend ?append)

    sort(!a axis kind) argsort(!a axis kind) lexsort(!keys) partition(!a kth axis)
    argpartition(!a kth axis) searchsorted(!a ?v side !sorter) digitize(!x !bins right)
    unique(!ar return_index return_inverse return_counts)1 bincount(!x !weights minlength)2
    nonzero(!a)1 flatnonzero(!a)1 argwhere(!a)1 where(!condition ?x ?y)
    isin(!element !test_elements assume_unique invert) setdiff1d(!ar1 !ar2)3 union1d(!arr1 !arr2)1
    take(!a ?indices axis !out) take_along_axis(!a !indices axis) compress(!condition !a axis)1
    put_along_axis(!arr !indices ?values axis) copyto(!dst ?src casting !where)
    fill_diagonal(!a ?val)

    clip(!a ?a_min ?a_max !out) round(!a decimals) around(!a decimals) interp(!x !xp !fp)
    nan_to_num(!x copy nan posinf neginf) isclose(!a ?b rtol atol equal_nan)
    allclose(!a ?b rtol atol equal_nan) array_equal(!a1 !a2 equal_nan)
    dot(!a !b !out) vdot(!a !b) inner(!a !b) outer(!a !b) tensordot(!a !b axes)
"""

LINALG_ROUTINES = """norm(!x ord axis keepdims) eigh(!a UPLO)1 eigvalsh(!a UPLO)1 cholesky(!a)1
    qr(!a mode)1 solve(!a !b)1 inv(!a)1 svd(!a full_matrices compute_uv)1"""

METHODS = """all any argmax argmin argpartition argsort cumprod cumsum diagonal dot max mean min
    nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""


def _plain(value):
    if isinstance(value, ndarray | np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: expected a plain host value")
    return value


def _poisoned(host):
    gpu.allocate(host.nbytes)  # before a page is touched
    flat = host.ravel("K").view(np.uint8)
    for at, byte in enumerate(_POISON):
        flat[at::4] = byte
    if host.dtype == bool:
        host[...] = True
    return host


def _stable(function):
    def stable(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        return function(a, axis, kind="stable")

    return stable


def _bincount(x, weights=None, minlength=0):
    if weights is not None:
        raise TypeError("Weighted bincount uses float atomics; use Backend.segment_sums")
    return np.bincount(x, minlength=minlength)


def _repeats(value):
    """Counts per element may be a list or a device array, whose total the host must learn."""
    if isinstance(value, ndarray):
        gpu.download(8)
        return unwrap(value)
    return _plain(value)


def _where(*args):
    if len(args) == 1:
        gpu.download(8)
    return np.where(*args)


def _in_place(function):
    return lambda *args, **kwargs: function(*args, **kwargs) or ()


_DIFFERENT = {
    "empty": lambda *args, **kwargs: _poisoned(np.empty(*args, **kwargs)),
    "empty_like": lambda *args, **kwargs: _poisoned(np.empty_like(*args, **kwargs)),
    "sort": _stable(np.sort),
    "argsort": _stable(np.argsort),
    "bincount": _bincount,
    "where": _where,
    **{
        name: _in_place(getattr(np, name)) for name in ("copyto", "fill_diagonal", "put_along_axis")
    },
}
_MARKS = {"!": unwrap, "?": operand, "+": lambda arrays: [unwrap(x) for x in arrays], "": _plain}
_SPECIAL = {"repeats": _repeats, "q": lambda q: unwrap(q) if isinstance(q, ndarray) else q}


def _routine(name, function, words, syncs):
    converters, parameters, kind = {}, [], inspect.Parameter.POSITIONAL_OR_KEYWORD
    for word in words:
        key = word.lstrip("!?+")
        if word == "*":
            kind = inspect.Parameter.KEYWORD_ONLY
            continue
        converters[key] = _SPECIAL.get(key) or _MARKS[word.removesuffix(key)]
        parameters.append(inspect.Parameter(key, kind))
    positional = [converters[p.name] for p in parameters if p.kind != p.KEYWORD_ONLY]

    def routine(*args, **kwargs):
        if len(args) > len(positional) or not kwargs.keys() <= converters.keys():
            raise TypeError(f"{name}() is offered only as {name}({', '.join(words)})")
        args = [x if x is None else to(x) for to, x in zip(positional, args, strict=False)]
        kwargs = {key: x if x is None else converters[key](x) for key, x in kwargs.items()}
        for _ in range(syncs):
            gpu.download(8)
        return compute(function, *args, **kwargs)

    routine.__name__, routine.__signature__ = name, inspect.Signature(parameters)
    return routine


def routines(table, module):
    """The functions of a table, computed by those of a NumPy module."""
    return {
        name: _routine(
            name, _DIFFERENT.get(name) or getattr(module, name), words.split(), int(n or 0)
        )
        for name, words, n in re.findall(r"(\w+)\(([^)]*)\)(\d*)", table)
    }


class ufunc:
    """CuPy implements the methods of only a few ufuncs, and takes no ``where``."""

    def __init__(self, function):
        self._function, self.__name__ = function, function.__name__

    def _require(self, method, names):
        if self.__name__ not in names.split():
            raise NotImplementedError(f"`cupy.{self.__name__}.{method}` is not supported yet")

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        options = {} if out is None else {"out": unwrap(out)}
        result = compute(
            self._function, *map(operand, args), dtype=dtype, casting=casting, **options
        )
        return result if out is None else out

    def at(self, a, indices, b=None):
        self._require("at", "add subtract maximum minimum bitwise_and bitwise_or bitwise_xor")
        ordering = self.__name__ in ("maximum", "minimum")
        if a.dtype.kind == "f" and not ordering:
            raise TypeError(f"{self.__name__}.at uses float atomics; use Backend.segment_sums")
        if a.dtype.itemsize < 4 or (self.__name__ == "subtract" and a.dtype.itemsize > 4):
            raise TypeError(f"cupy.{self.__name__}.at does not support {a.dtype}")
        compute(_in_place(self._function.at), unwrap(a), host_index(indices), operand(b))

    def reduce(self, array, axis=0, dtype=None, keepdims=False):
        self._require("reduce", "add multiply maximum minimum")
        return compute(self._function.reduce, unwrap(array), axis, dtype, keepdims=keepdims)

    def accumulate(self, array, axis=0, dtype=None):
        self._require("accumulate", "add multiply")
        return compute(self._function.accumulate, unwrap(array), axis, dtype)

    def reduceat(self, array, indices, axis=0, dtype=None):
        self._require("reduceat", "add")
        return compute(self._function.reduceat, unwrap(array), host_index(indices), axis, dtype)

    def outer(self, A, B):
        return compute(self._function.outer, unwrap(A), unwrap(B))


def _on_device(obj):
    """The NumPy array behind anything that is already on the device, else None."""
    if isinstance(obj, ndarray):
        return unwrap(obj)
    if hasattr(obj, "__cuda_array_interface__"):
        return np.asarray(
            SimpleNamespace(__array_interface__=obj.__cuda_array_interface__, owner=obj)
        )
    if isinstance(obj, list | tuple) and obj and all(isinstance(x, ndarray) for x in obj):
        return np.stack([unwrap(x) for x in obj])
    return None


def array(obj, dtype=None, copy=True, order="K"):
    host = _on_device(obj)
    if host is None:
        host = np.array(obj, dtype, order=order)
        gpu.bytes_to_device += host.nbytes
        gpu.largest_pinned = max(gpu.largest_pinned, host.nbytes)
        return wrap(host)
    result = np.array(host, dtype, copy=copy or None, order=order)
    return obj if result is host and isinstance(obj, ndarray) else wrap(result)


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order or "K")


def asnumpy(a, *, order="C"):
    on_device = hasattr(a, "__cuda_array_interface__")
    return asarray(a).get(order=order) if on_device else np.asarray(a, order=order)


def from_dlpack(array):
    if array.__dlpack_device__()[0] != 2:
        raise BufferError("The array is not on a CUDA device")
    return wrap(np.from_dlpack(array))


def einsum(subscripts, *operands, dtype=None, optimize=False):
    return compute(np.einsum, subscripts, *map(unwrap, operands), dtype=dtype, optimize=optimize)


def fuse(*, kernel_name):
    """The function as it is, but counted once."""

    def fused(function, *args):
        operations = gpu.operations
        result = function(*args)
        gpu.operations = operations + 1
        return result

    return lambda function: partial(fused, function)


def reshape(a, shape, /):
    """CuPy's releases differ in the name of ``shape``."""
    return wrap(unwrap(a).reshape(shape))


def result_type(*arrays_and_dtypes):
    return np.result_type(*(x.dtype if isinstance(x, ndarray) else x for x in arrays_and_dtypes))


def isscalar(element):
    return isinstance(element, SCALARS)


def ndim(a):
    return a.ndim if isinstance(a, ndarray) else np.ndim(a)


NAMES = {
    **{name: getattr(np, name) for name in SHARED.split()},
    **{name: ufunc(getattr(np, name)) for name in [*UFUNCS.split(), "matmul"]},
    **routines(ROUTINES, np),
    **{f.__name__: f for f in (array, asarray, asnumpy, from_dlpack, einsum, result_type)},
    **{f.__name__: f for f in (fuse, isscalar, ndim, reshape, ndarray)},
}
for _name in METHODS.split():
    setattr(ndarray, _name, NAMES[_name])
