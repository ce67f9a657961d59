"""Turning what users pass into checked arrays on one backend, and results back again."""

import numbers
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from gpuclust import limits
from gpuclust.backends import is_device_array, masks, select_backend
from gpuclust.backends.base import Array, Backend


class Input(NamedTuple):
    """The rows of one call, on the backend that will work on them."""

    backend: Backend
    rows: Array
    home: Backend  # where the user's data lives, and so where results go

    def export(self, array: Array) -> Any:
        """A result as the user gets it: CuPy for device input, NumPy otherwise."""
        return move(array, self.backend, self.home)


def move(array: Array, source: Backend, target: Backend) -> Array:
    """``array`` on another backend; no copy is made within one."""
    return array if source.name == target.name else target.to_device(source.to_host(array))


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of several strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_integer(name: str, value: Any, least: int = 1, also: Collection[Any] = ()) -> None:
    """Require a whole number of at least ``least``, or a string or None listed in ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        others = "".join(f" or {other!r}" for other in also)
        raise ValueError(f"{name} must be an integer of at least {least}{others}; got {value!r}.")


def check_real(name: str, value: Any, *, zero: bool = False, also: Collection[Any] = ()) -> None:
    """Require a finite positive number (or ``zero``), or a string or None listed in ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and np.isfinite(value) and (value > 0 or (zero and value == 0))):
        others = "".join(f" or {other!r}" for other in also)
        bound = "of at least 0" if zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}{others}; got {value!r}.")


def _name_text_cell(X: Any, name: str) -> None:
    cells = np.asarray(X, dtype=object)
    for (row, column), cell in np.ndenumerate(cells if cells.ndim == 2 else np.empty((0, 0))):
        if isinstance(cell, str | bytes):
            try:
                float(cell)
            except ValueError:
                raise ValueError(
                    f"{name} holds the text {cell!r} in row {row}, column {column}, where a "
                    "number is needed. Encode or drop that column."
                ) from None


def _host_rows(X: Any, name: str) -> Array:
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        return check_array(
            X,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            order="C",
            ensure_all_finite=False,
            input_name=name,
        )
    except (ValueError, TypeError) as error:
        if "string" in str(error) and not scipy.sparse.issparse(X):
            _name_text_cell(X, name)
        raise


def _device_rows(cuda: Backend, X: Any, name: str) -> Array:
    rows = X.tocsr() if cuda.sparse.issparse(X) else cuda.to_device(_unframed(X))
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"{name} must be a 2-D array with rows and columns; got {rows.shape}.")
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; got {rows.dtype}.")
    if rows.dtype not in (np.float32, np.float64):
        rows = rows.astype(np.float64)
    return rows if cuda.sparse.issparse(rows) else cuda.xp.ascontiguousarray(rows)


def _unframed(X: Any) -> Any:
    """cuDF has no single buffer to share; its nulls become NaN, and are reported as such."""
    if not hasattr(X, "to_cupy"):
        return X
    narrow = all(dtype == np.float32 for dtype in (X.dtypes if X.ndim == 2 else [X.dtype]))
    return X.astype(np.float32 if narrow else np.float64).to_cupy(na_value=np.nan)


def on_host(X: Any) -> Any:
    """The host counterpart of a device array, sparse matrix, frame or series; else ``X``."""
    if not is_device_array(X):
        return X
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    cuda = select_backend("cuda")
    return cuda.to_host(cuda.to_device(X))


def _checked_rows(X: Any, name: str) -> tuple[Array, Backend]:
    if is_device_array(X):
        cuda = select_backend("cuda")
        return _device_rows(cuda, X, name), cuda
    return _host_rows(X, name), select_backend("cpu")


def _require_finite(backend: Backend, rows: Array, name: str, distances: bool) -> None:
    xp = backend.xp
    is_sparse = backend.sparse.issparse(rows)
    values = rows.data if is_sparse else rows.ravel()
    if distances:  # an infinite one is that of an unknown pair
        values = xp.minimum(values, 1)
    if values.size == 0 or np.isfinite([float(values.min()), float(values.max())]).all():
        return
    at = xp.argmin(xp.isfinite(values))
    row, column = divmod(int(at), rows.shape[1])
    if is_sparse:
        row, column = int((rows.indptr <= at).sum()) - 1, int(rows.indices[at])
    kind = "NaN" if np.isnan(float(values[at])) else "infinity"
    raise ValueError(
        f"{name} holds {kind} in row {row}, column {column}. Fill in or drop such values first."
    )


def without_zeros(backend: Backend, rows: Array) -> Array:
    """A CSR matrix less its stored zeros. CuPy 14.2's own method drops negative entries too."""
    xp, kept = backend.xp, rows.data.view(f"u{rows.dtype.itemsize}") << 1 != 0  # subnormals too
    if masks.every(kept):
        return rows
    ends = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(kept)]).astype(rows.indptr.dtype)
    parts = rows.data[kept], rows.indices[kept], ends[rows.indptr]
    return backend.sparse.csr_matrix(parts, shape=rows.shape)


def _place(rows: Array, home: Backend, backend: Backend, name: str, distances: bool) -> Array:
    limits.require_at_most(rows.shape[0], limits.MAX_ROWS, "rows", "Use gpuclust.dask.")
    if home.sparse.issparse(rows):
        rows = home.sparse.csr_matrix(rows, copy=True)
        if not distances:
            rows.sum_duplicates()
            rows = without_zeros(home, rows)
    rows = move(rows, home, backend)
    _require_finite(backend, rows, name, distances)
    return rows


def as_rows(backend: Backend, X: Any, name: str = "X") -> Array:
    """``X`` as finite float32 or float64 rows on ``backend``: C-contiguous, or canonical CSR.

    Dense rows may share the user's memory, so they must not be changed.
    """
    rows, home = _checked_rows(X, name)
    return _place(rows, home, backend, name, False)


@contextmanager
def open_input(
    X: Any, device: str, n_jobs: int | None = None, *, keep_zeros: bool = False
) -> Iterator[Input]:
    """Check ``X`` as `as_rows` does, choose the backend, and hold its session open."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    rows, home = _checked_rows(X, "X")
    backend = select_backend(device, rows.shape if home.name == "cpu" else None)
    with backend.session(n_jobs):
        yield Input(backend, _place(rows, home, backend, "X", keep_zeros), home)


def as_weights(backend: Backend, sample_weight: Any, n: int) -> Array | None:
    """``sample_weight`` as float64 (n,) on ``backend``: finite, not negative, not all zero."""
    if sample_weight is None:
        return None
    if is_device_array(sample_weight):
        cuda = select_backend("cuda")
        weights = move(cuda.widen(cuda.to_device(_unframed(sample_weight))), cuda, backend).copy()
    else:
        given = np.asarray(sample_weight, dtype=np.float64)
        weights = backend.to_device(np.full(n, given) if given.ndim == 0 else given.copy())
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},); got {weights.shape}.")
    valid = backend.xp.isfinite(weights) & (weights >= 0)
    if not masks.every(valid):
        row = int(backend.xp.argmin(valid))
        raise ValueError(
            f"sample_weight must be finite and not negative; row {row} has {float(weights[row])}."
        )
    if not float(weights.max()):
        raise ValueError("Every sample_weight is zero; at least one weight must be positive.")
    return weights
