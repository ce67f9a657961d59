"""Columns of any kind as one matrix of numbers. It imports neither pandas nor Polars."""

import datetime
import decimal
import numbers
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.backends.base import Array

Kind = Literal["number", "boolean", "date", "duration", "category"]

PLURALS = {
    "number": "numbers",
    "boolean": "numbers",
    "date": "dates",
    "duration": "durations",
    "category": "categories",
}

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


class ColumnError(ValueError):
    """A fault in one column. The message holds ``{column}``, for the column's name or number."""

    def __init__(self, message: str, column: int) -> None:
        super().__init__(message, column)

    def named(self, names: list[Any] | None) -> str:
        """The message, with the column's name where there are names."""
        message, column = self.args
        return message.replace("{column}", repr(column if names is None else names[column]), 1)

    def __str__(self) -> str:
        return self.named(None)


class Column(NamedTuple):
    """One column on the host."""

    kind: Kind
    values: np.ndarray  # as in `Table.cells`
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """Rows whose columns differ in kind."""

    cells: Array  # real (n, d): numbers, seconds, or places in `categories`; NaN where missing
    kinds: list[Kind]
    categories: list[tuple[str, ...]]  # per column, sorted
    names: list[Any] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def name(self, column: int) -> Any:
        """A column's name, or its number."""
        return column if self.names is None else self.names[column]


def column_names(X: Any) -> list[Any] | None:
    """The names in a frame, a structured array or a mapping of columns; otherwise None."""
    if type(X).__name__ == "LazyFrame":
        raise ValueError("A lazy frame has no rows yet. Call its collect() first.")
    if isinstance(X, Mapping) and not hasattr(X, "nnz"):
        return list(X)
    if isinstance(X, np.ndarray):
        return X.dtype.names and list(X.dtype.names)
    names = getattr(X, "column_names", None) if not hasattr(X, "iloc") else None
    return names or (list(X.columns) if hasattr(X, "columns") else None)


def category_name(value: Any) -> str:
    """The text by which a category is known. 3, 3.0 and "3" are one category."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _timed(values: np.ndarray) -> Column:
    if values.dtype.kind == "m":
        return Column("duration", values / np.timedelta64(1, "s"))
    if np.datetime_data(values.dtype)[0] in ("Y", "M", "generic"):
        values = values.astype("datetime64[s]")
    return Column("date", (values - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _is_missing(value: Any) -> bool:
    return type(value).__name__ in _MISSING_TYPES or bool(value != value)


def _seconds(value: Any) -> float:
    """Since 1970, or of a duration. A time with no zone counts as UTC."""
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    value = np.datetime64(value) if isinstance(value, datetime.date) else value
    return float(_timed(np.array([value])).values[0])


def _kind_of(kind: type) -> Kind:
    if issubclass(kind, datetime.date | np.datetime64) or hasattr(kind, "to_timestamp"):
        return "date"
    if issubclass(kind, datetime.timedelta | datetime.time | np.timedelta64):
        return "duration"
    if issubclass(kind, bool | np.bool_):
        return "boolean"
    return "number" if issubclass(kind, _NUMBERS) else "category"


def holds_text_or_times(X: Any) -> bool:
    """Whether a NumPy array does. NumPy would turn some such cells, NaT too, into numbers."""
    if not isinstance(X, np.ndarray):
        return False
    types = set(map(type, X.flat)) if X.dtype == object else {X.dtype.type}
    return any(issubclass(kind, str) or _kind_of(kind) in ("date", "duration") for kind in types)


def _from_codes(codes: np.ndarray, distinct: list[Any], declared: bool = False) -> Column:
    """The column ``distinct[codes]``; -1 is missing. ``declared`` ones are always categories."""
    found = np.full(len(distinct) + 1, np.nan)
    known = [i for i, value in enumerate(distinct) if type(value) is str or not _is_missing(value)]
    values = [distinct[i] for i in known]
    kinds = {_kind_of(kind) for kind in set(map(type, values))} or {"number"}
    kinds = {"number"} if kinds == {"number", "boolean"} else kinds
    if not declared and len(kinds) == 1 and "category" not in kinds:
        kind = kinds.pop()
        found[known] = list(map(_seconds if kind in ("date", "duration") else float, values))
        return Column(kind, found[codes])
    if any(issubclass(kind, complex | np.complexfloating) for kind in set(map(type, values))):
        raise TypeError("Complex data not supported")
    if not declared and len(kinds) > 1:
        text = next((value for value in values if isinstance(value, str)), None)
        measured = any(isinstance(value, float) and not value.is_integer() for value in values)
        if measured or kinds & {"date", "duration"}:
            what = " and ".join(sorted({PLURALS[kind] for kind in kinds}))
            raise TypeError(f"it mixes {what}" + ("" if text is None else f", such as {text!r}"))
    names = [value if type(value) is str else category_name(value) for value in values]
    place = {name: i for i, name in enumerate(sorted(set(names)))}
    found[known] = [place[name] for name in names]
    return Column("category", found[codes], tuple(place))


def _read_array(values: np.ndarray) -> Column:
    if np.ma.isMaskedArray(values):
        shown = ~np.ma.getmaskarray(values)
        column, whole = _read_array(np.ma.getdata(values)[shown]), np.full(len(values), np.nan)
        whole[shown] = column.values
        return column._replace(values=whole)
    if values.dtype.kind in "biuf":
        return Column("boolean" if values.dtype == bool else "number", values)
    if values.dtype.kind in "mM":
        return _timed(values)
    code: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code.__getitem__, values.tolist()), np.int64, len(values))
    return _from_codes(codes, list(code))


def _read_pandas(series: Any) -> Column:
    if series.dtype.kind in "mM":
        unit = "datetime64[us]" if series.dtype.kind == "M" else "timedelta64[us]"
        return _timed(series.to_numpy(unit, na_value=np.array("NaT", unit)[()]))
    if series.dtype.kind in "biuf":
        kind: Kind = "boolean" if series.dtype.kind == "b" else "number"
        return Column(kind, series.to_numpy(np.float64, na_value=np.nan))
    codes, distinct = series.factorize()
    return _from_codes(codes, distinct.tolist(), series.dtype.name == "category")


def _read_polars(series: Any) -> Column:
    if series.dtype.is_nested():
        raise TypeError(f"each cell is a {series.dtype}")
    if str(series.dtype).startswith(("String", "Categorical", "Enum")):
        text = series.cast(str)
        codes = text.rank("dense").fill_null(0).to_numpy().astype(np.int64) - 1
        return _from_codes(codes, text.drop_nulls().unique().sort().to_list(), True)
    if str(series.dtype) == "Boolean":
        return Column("boolean", series.cast(float).to_numpy())
    return _read_array((series.cast(float) if series.dtype.is_decimal() else series).to_numpy())


def _read_column(values: Any) -> Column:
    if hasattr(values, "factorize") and hasattr(values, "iloc"):
        return _read_pandas(values)
    if type(values).__module__.startswith("polars"):
        return _read_polars(values)
    if not isinstance(values, np.ndarray):
        values = np.array(values, object if isinstance(values, list | tuple) else None)
    if values.ndim != 1:
        raise TypeError(f"it has shape {values.shape}")
    return _read_array(values)


def _numbers_if_all(column: Column) -> Column:
    """In an array of strings, numbers are text too."""
    try:
        values = [float(text.strip() or "nan") for text in column.categories]
    except ValueError:
        return column
    return Column("number", np.array(values)[column.values.astype(np.int64)])


def read_columns(X: Any, name: str = "X") -> list[Column]:
    """The columns of a host frame, a mapping of columns, an array or a list of rows."""
    names, is_text = column_names(X), False
    if names is None:
        X = X if isinstance(X, np.ndarray) else np.array(X, object)
        if X.ndim != 2:
            raise ValueError(f"{name} must be a table or a 2-D array; got shape {X.shape}.")
        given, is_text = (
            list(X.T if np.ma.isMaskedArray(X) else np.asarray(X).T),
            X.dtype.kind == "U",
        )
    else:
        given = [column for _, column in X.items()] if hasattr(X, "iloc") else [X[n] for n in names]
    columns = []
    for place, values in enumerate(given):
        label = repr(place if names is None else names[place])
        try:
            column = _read_column(values)
        except (TypeError, OverflowError) as error:
            raise ValueError(f"Column {label} of {name} cannot be used: {error}.") from None
        columns.append(_numbers_if_all(column) if is_text and column.categories else column)
        if len(column.values) != len(columns[0].values):
            raise ValueError(
                f"Column {label} of {name} has {len(column.values):,} rows, and the first has "
                f"{len(columns[0].values):,}."
            )
    if not columns or not len(columns[0].values):
        raise ValueError(f"{name} must have rows and columns, and has 0 sample(s) or feature(s).")
    return columns


def side_by_side(columns: list[np.ndarray], dtype: Any = np.float64) -> np.ndarray:
    """Columns as one C-contiguous matrix, filled in strips that stay in cache."""
    matrix = np.empty((len(columns[0]), len(columns)), dtype)
    height = max(4096, (1 << 16) // len(columns))
    for start in range(0, len(matrix), height):
        for place, column in enumerate(columns):
            matrix[start : start + height, place] = column[start : start + height]
    return matrix


def read_table(X: Any, name: str = "X") -> Table:
    """`read_columns` as one `Table` on the host."""
    kinds, values, categories = map(list, zip(*read_columns(X, name), strict=True))
    return Table(side_by_side(values), kinds, categories, column_names(X))
