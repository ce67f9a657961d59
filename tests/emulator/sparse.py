"""``cupyx.scipy.sparse`` over SciPy's matrices."""

import operator

import numpy as np
import scipy.sparse

from tests.emulator.arrays import SCALARS, compute, host_index, ndarray, unwrap, wrap
from tests.emulator.gpu import gpu


def _from_scipy(result):
    gpu.operations += 1
    if not scipy.sparse.issparse(result):
        return wrap(result)
    if result.dtype.kind not in "bfc":
        raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
    matrix = object.__new__(_FORMATS[result.format])
    matrix._host = result
    return matrix


def _to_scipy(value):
    """An operand: sparse, dense or scalar, but not on the host."""
    if isinstance(value, _matrix):
        return value._host
    return value if isinstance(value, SCALARS) else unwrap(value)


def _parts(value):
    return tuple(map(_parts, value)) if isinstance(value, tuple) else _to_scipy(value)


def _part(name):
    return property(
        lambda self: ndarray(getattr(self._host, name)),
        lambda self, value: setattr(self._host, name, unwrap(value)),
    )


def _host_value(name):
    return property(
        lambda self: getattr(self._host, name), lambda self, value: setattr(self._host, name, value)
    )


def _binary(function):
    return lambda self, other: _from_scipy(function(self._host, _to_scipy(other)))


def _product(left, right):
    for matrix in (left, right):
        if scipy.sparse.issparse(matrix) and matrix.format in ("csr", "csc"):
            matrix.sum_duplicates()  # in place, as CuPy does before it calls cuSPARSE
    result = left @ right
    if scipy.sparse.issparse(result):
        result = result.tocsr()
        result.sort_indices()
        return result
    return np.asfortranarray(result)


class _matrix:
    __array_priority__ = 101

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        if scipy.sparse.issparse(arg1):
            arg1, copy = arg1.asformat(self.format), True
            gpu.bytes_to_device += _size(arg1)
            gpu.largest_pinned = max(gpu.largest_pinned, arg1.data.nbytes)
        else:
            arg1 = _parts(arg1)
            gpu.download(8)
        build = getattr(scipy.sparse, f"{self.format}_matrix")
        self._host = _from_scipy(build(arg1, shape=shape, dtype=dtype, copy=copy))._host

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    nnz = property(lambda self: self._host.nnz)
    ndim = 2
    data = _part("data")
    T = property(lambda self: self.transpose())

    __add__ = __radd__ = _binary(operator.add)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(lambda own, other: other - own)
    __matmul__ = dot = _binary(_product)
    __rmatmul__ = _binary(lambda own, other: _product(other, own))
    __mul__ = _binary(lambda a, b: a * b if np.isscalar(b) else _product(a, b))
    __rmul__ = _binary(lambda a, b: a * b if np.isscalar(b) else _product(b, a))
    __truediv__ = _binary(lambda own, other: own.astype(np.float64) / other)
    __ne__ = _binary(operator.ne)
    __gt__ = _binary(operator.gt)
    __lt__ = _binary(operator.lt)
    multiply = _binary(lambda own, other: own.multiply(other).tocsr())
    maximum = _binary(lambda own, other: own.maximum(other))
    minimum = _binary(lambda own, other: own.minimum(other))

    def __neg__(self):
        return _from_scipy(-self._host)

    def __abs__(self):
        return _from_scipy(abs(self._host))

    def __len__(self):
        raise TypeError("sparse matrix length is ambiguous; use shape[0]")

    def get(self):
        gpu.download(_size(self._host))
        return self._host.copy()

    def copy(self):
        return _from_scipy(self._host.copy())

    def astype(self, dtype, /, copy=True):
        if not copy and self.dtype == dtype:
            return self
        return _from_scipy(self._host.astype(dtype))

    def transpose(self):
        return _from_scipy(self._host.transpose())

    def tocsr(self, copy=False):
        return _from_scipy(self._host.tocsr(copy))

    def tocsc(self, copy=False):
        return _from_scipy(self._host.tocsc(copy))

    def tocoo(self, copy=False):
        return _from_scipy(self._host.tocoo(copy))

    def toarray(self, order=None):
        return compute(self._host.toarray, order)

    def diagonal(self, k=0):
        return compute(self._host.diagonal, k)

    def power(self, n):
        return _from_scipy(self._host.power(n))

    def sum(self, axis=None, dtype=None):
        return compute(self._host.sum, axis, dtype)


class _stored(_matrix):
    """The formats that list their entries."""

    has_canonical_format = _host_value("has_canonical_format")

    def sum_duplicates(self):
        gpu.download(8)
        self._host.sum_duplicates()

    def eliminate_zeros(self):
        gpu.download(8)
        self._host = self._host.copy()  # CuPy rebinds the arrays instead of editing them
        self._host.data[self._host.data < 0] = 0  # as CuPy 14.2 does
        self._host.eliminate_zeros()


class _compressed(_stored):
    indices = _part("indices")
    indptr = _part("indptr")
    has_sorted_indices = _host_value("has_sorted_indices")

    def sort_indices(self):
        gpu.operations += 1
        self._host.sort_indices()

    def sorted_indices(self):
        return _from_scipy(self._host.sorted_indices())

    def __getitem__(self, key):
        gpu.download(8)
        return _from_scipy(self._host[host_index(key)])


class csr_matrix(_compressed):
    format = "csr"


class csc_matrix(_compressed):
    format = "csc"


class coo_matrix(_stored):
    format = "coo"
    row = _part("row")
    col = _part("col")


class dia_matrix(_matrix):
    format = "dia"


_FORMATS = {kind.format: kind for kind in (csr_matrix, csc_matrix, coo_matrix, dia_matrix)}


def _size(matrix):
    parts = ("data", "indices", "indptr", "row", "col")
    return sum(getattr(matrix, part).nbytes for part in parts if hasattr(matrix, part))


def issparse(x):
    return isinstance(x, _matrix)


def diags(diagonals, offsets=0, shape=None, format=None, dtype=None):
    return _from_scipy(scipy.sparse.diags(unwrap(diagonals), offsets, shape, format, dtype))


def identity(n, dtype="d", format=None):
    return _from_scipy(scipy.sparse.identity(n, dtype, format))


def eye(m, n=None, k=0, dtype="d", format=None):
    return _from_scipy(scipy.sparse.eye(m, n, k, dtype, format))


def vstack(blocks, format=None, dtype=None):
    return _from_scipy(scipy.sparse.vstack([block._host for block in blocks], format, dtype))


def triu(A, k=0, format=None):
    return _from_scipy(scipy.sparse.triu(_to_scipy(A), k, format))


NAMES = {
    each.__name__: each
    for each in (*_FORMATS.values(), issparse, diags, identity, eye, vstack, triu)
}
for _kind in _FORMATS.values():
    _kind.__module__ = "cupyx.scipy.sparse"  # a device matrix has no protocol to be known by
