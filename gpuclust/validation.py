"""Turning what users pass into checked arrays on one backend, and results back again."""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpuclust import limits
from gpuclust.backends import is_device_array, masks, select_backend
from gpuclust.backends.base import Array, Backend
from gpuclust.table import (
    PLURALS,
    Column,
    ColumnError,
    Table,
    column_names,
    holds_text_or_times,
    read_columns,
    read_table,
    side_by_side,
)

_NARROW = ("float32", "float16", "int8", "uint8")
_NO_NUMBERS = 'Only numbers can be used here: convert or drop that column, or use metric="mixed".'


class Input(NamedTuple):
    """The rows of one call, on the backend that will work on them."""

    backend: Backend
    rows: Array  # under metric="mixed", a `Table`
    home: Backend  # where the user's data lives, and so where results go

    def export(self, array: Array) -> Any:
        """A result as the user gets it: CuPy for device input, NumPy otherwise."""
        return move(array, self.backend, self.home)


def move(array: Array, source: Backend, target: Backend) -> Array:
    """``array`` on another backend; no copy is made within one."""
    return array if source.name == target.name else target.to_device(source.to_host(array))


def _require_numbers(column: Column, label: Any, name: str) -> np.ndarray:
    """The values of a column of numbers, or of text that spells numbers."""
    if column.kind in ("date", "duration"):
        raise ValueError(f"Column {label!r} of {name} holds {PLURALS[column.kind]}. {_NO_NUMBERS}")
    if column.kind != "category":
        return column.values
    spelt = np.full(len(column.categories) + 1, np.nan)
    for code, text in enumerate(column.categories):
        try:
            spelt[code] = float(text)
        except ValueError:
            row = int(np.argmax(column.values == code))
            raise ValueError(
                f"{name} holds the text {text!r} in row {row}, column {label!r}. {_NO_NUMBERS}"
            ) from None
    return spelt[np.nan_to_num(column.values, nan=-1).astype(np.int64)]


def _numbers_of(X: Any, name: str) -> np.ndarray:
    columns = read_columns(X, name)
    labels = column_names(X) or range(len(columns))
    values = [_require_numbers(*pair, name) for pair in zip(columns, labels, strict=True)]
    narrow = all(column.dtype == np.float32 for column in values)
    return side_by_side(values, np.float32 if narrow else np.float64)


def _types_of(X: Any) -> Any:
    return X.dtypes if hasattr(X, "columns") and hasattr(X, "dtypes") else [getattr(X, "dtype", 0)]


def real_type(kinds: Iterable[Any]) -> np.dtype:
    """The type in which dense columns are computed, from their types in any library."""
    is_narrow = all(str(kind).split(".")[-1].lower() in _NARROW for kind in kinds)
    return np.dtype(np.float32 if is_narrow else np.float64)


def _holds_only_numbers(X: Any) -> bool:
    """Whether the types of an array or a frame promise that. Other input makes no promise."""
    return all(
        kind.is_numeric() if hasattr(kind, "is_numeric") else getattr(kind, "kind", "O") in "biuf"
        for kind in _types_of(X)
    )


def _host_rows(X: Any, name: str) -> Array:
    is_frame = column_names(X) is not None
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if not _holds_only_numbers(X) if is_frame else holds_text_or_times(X):
        return _numbers_of(X, name)
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    return check_array(
        X,
        accept_sparse="csr",
        dtype=[np.float64 if hasattr(X, "nnz") else real_type(_types_of(X)), np.float32],
        order="C",
        ensure_all_finite=False,
        input_name=name,
    )


def _device_rows(cuda: Backend, X: Any, name: str) -> Array:
    rows = X.tocsr() if cuda.sparse.issparse(X) else cuda.to_device(_unframed(X))
    if rows.ndim != 2 or 0 in rows.shape:
        raise ValueError(f"{name} must be a 2-D array with rows and columns; got {rows.shape}.")
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; got {rows.dtype}.")
    if rows.dtype not in (np.float32, np.float64):
        rows = rows.astype(np.float64 if cuda.sparse.issparse(rows) else real_type([rows.dtype]))
    return rows if cuda.sparse.issparse(rows) else cuda.xp.ascontiguousarray(rows)


def _unframed(X: Any) -> Any:
    """cuDF has no single buffer to share; its nulls become NaN, and are reported as such."""
    if not hasattr(X, "to_cupy"):
        return X
    return X.astype(real_type(X.dtypes if X.ndim == 2 else [X.dtype])).to_cupy(na_value=np.nan)


def on_host(X: Any) -> Any:
    """The host counterpart of a device array, sparse matrix, frame or series; else ``X``."""
    if not is_device_array(X):
        return X
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    cuda = select_backend("cuda")
    return cuda.to_host(cuda.to_device(X))


def _checked_rows(X: Any, name: str, metric: str | None) -> tuple[Array, Backend]:
    """Rows or a `Table` of ``X``, and the backend on which ``X`` lives."""
    on_device, names = is_device_array(X), column_names(X)
    home = select_backend("cuda" if on_device else "cpu")
    if names is not None and on_device and not _holds_only_numbers(X):
        X, on_device = on_host(X), False  # text and dates are read on the host
    if metric == "mixed" and not home.sparse.issparse(X):
        if not on_device and (names is not None or not _holds_only_numbers(X)):
            table = read_table(X, name)
            return replace(table, cells=home.to_device(table.cells)), home
        rows = _device_rows(home, X, name) if on_device else _host_rows(X, name)
        return _numbers_as_table(rows, names), home
    return _device_rows(home, X, name) if on_device else home.to_device(_host_rows(X, name)), home


def _numbers_as_table(rows: Array, names: list[Any] | None) -> Table:
    return Table(rows, ["number"] * rows.shape[1], [()] * rows.shape[1], names)


def _require_finite(backend: Backend, rows: Array, name: str, distances: bool) -> None:
    xp = backend.xp
    is_sparse = backend.sparse.issparse(rows)
    values = rows.data if is_sparse else rows.ravel()
    if distances:  # an infinite one is that of an unknown pair
        values = xp.minimum(values, 1)
    if np.isfinite(masks.extremes(values)).all():
        return
    at = xp.argmin(xp.isfinite(values))
    row, column = divmod(int(at), rows.shape[1])
    if is_sparse:
        row, column = int((rows.indptr <= at).sum()) - 1, int(rows.indices[at])
    kind = "NaN" if np.isnan(float(values[at])) else "infinity"
    advice = ', or use metric="mixed"' if kind == "NaN" and not is_sparse and not distances else ""
    raise ColumnError(
        f"{name} holds {kind} in row {row}, column {{column}}. "
        f"Fill in or drop such values{advice}.",
        column,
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
    if isinstance(rows, Table):
        cells = move(rows.cells, home, backend)
        if masks.some(backend.xp.isinf(cells)):
            _require_finite(backend, backend.xp.where(cells == cells, cells, 0), name, False)
        return replace(rows, cells=cells)
    if home.sparse.issparse(rows):
        rows = home.sparse.csr_matrix(rows, copy=True)
        if not distances:
            rows.sum_duplicates()
            rows = without_zeros(home, rows)
    rows = move(rows, home, backend)
    _require_finite(backend, rows, name, distances)
    return rows


@contextmanager
def naming_columns(X: Any) -> Iterator[None]:
    """Inside, a fault in a column is reported under the name that ``X`` has for it."""
    try:
        yield
    except ColumnError as error:
        raise ValueError(error.named(column_names(X))) from None


def as_rows(backend: Backend, X: Any, name: str = "X", metric: str | None = None) -> Array:
    """``X`` as finite float32 or float64 rows on ``backend``: C-contiguous, or canonical CSR.

    Dense rows may share the user's memory, so they must not be changed. If ``metric`` is "mixed"
    they come as a `Table`, which may have missing cells.
    """
    with naming_columns(X):
        rows, home = _checked_rows(X, name, metric)
        return _place(rows, home, backend, name, False)


def as_table(rows: Any) -> Table:
    """Checked rows as a `Table`."""
    if isinstance(rows, Table):
        return rows
    return _numbers_as_table(rows.toarray(order="C") if hasattr(rows, "nnz") else rows, None)


@contextmanager
def open_input(
    X: Any,
    device: str,
    n_jobs: int | None = None,
    *,
    keep_zeros: bool = False,
    metric: str | None = None,
) -> Iterator[Input]:
    """Check ``X`` as `as_rows` does, choose the backend, and hold its session open.

    ``keep_zeros`` is for a matrix of distances, which may also hold infinity.
    """
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    rows, home = _checked_rows(X, "X", metric)
    backend = select_backend(device, rows.shape if home.name == "cpu" else None)
    with backend.session(n_jobs), naming_columns(X):
        yield Input(backend, _place(rows, home, backend, "X", keep_zeros), home)


def check_columns(estimator: Any, X: Any, rows: Array, reset: bool) -> None:
    """Record the number and names of the columns, or hold them against those of the fit."""
    names = column_names(X)
    if is_device_array(X):  # scikit-learn reads names from host frames only
        X = X.head(1).to_pandas() if hasattr(X, "to_pandas") else np.empty((0, rows.shape[1]))
    if names is None or hasattr(X, "columns"):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.feature_names_in_ = np.array(names, object)
        estimator.n_features_in_ = len(names)
    elif names != (fitted := list(getattr(estimator, "feature_names_in_", names))):
        raise ValueError(f"The feature names must be {fitted}, as in the fit; got {names}.")
    elif len(names) != estimator.n_features_in_:
        raise ValueError(f"X has {len(names)} features; the fit had {estimator.n_features_in_}.")


def as_labels(backend: Backend, labels: Any, n: int) -> Array:
    """``labels`` as int64 (n,) on ``backend``, with -1 for every negative one."""
    if is_device_array(labels) and not hasattr(labels, "to_pandas"):
        home = select_backend("cuda")
        labels = home.to_device(labels)
    else:
        home, labels = select_backend("cpu"), np.asarray(on_host(labels))
    if labels.dtype.kind not in "iub":
        raise ValueError(f"labels must be integers; got {labels.dtype}.")
    if labels.shape != (n,):
        raise ValueError(f"X has {n} rows, and the labels have shape {labels.shape}.")
    return backend.xp.maximum(move(labels, home, backend).astype(np.int64), -1)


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
