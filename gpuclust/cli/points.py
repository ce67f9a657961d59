"""The chosen columns of a table as arrays, with every cell that is no number accounted for."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from gpuclust.cli.columns import Choice, Feature
from gpuclust.cli.notation import folded, looks_numeric, missing
from gpuclust.cli.sql import literal
from gpuclust.cli.table import Table, counted

_COLUMNS_PER_QUERY = 64
_TOTALS_FROM = 10  # rows; among fewer, the last could be the sum of the others by chance


class NoCompleteRow(ValueError):
    """Every row has an empty cell."""


class EmptyColumn(ValueError):
    """The column of known classes has no value."""


class Points(NamedTuple):
    """Rows of a table, in the columns that are clustered on."""

    numbers: np.ndarray  # real (rows, coordinates), NaN where a cell is empty
    owners: list[Feature]  # per coordinate
    categories: dict[Feature, np.ndarray]  # of str, None where a cell is empty
    kept: np.ndarray  # bool per row of the table

    @property
    def features(self) -> list[Feature]:
        """That of each coordinate, and then those of categories."""
        return [*self.owners, *self.categories]

    def by_name(self, rows: Any = slice(None), lists: bool = True) -> dict[str, np.ndarray]:
        """Each coordinate and each column of categories, under a name of its own."""
        columns: dict[str, np.ndarray] = {}
        arrays = [*self.numbers[rows].T, *(values[rows] for values in self.categories.values())]
        for i, (feature, values) in enumerate(zip(self.features, arrays, strict=True)):
            if lists or feature.kind != "list":
                is_plain = feature.kind != "list" and feature.name not in columns
                columns[feature.name if is_plain else f"{feature.name} [{i + 1}]"] = values
        return columns

    def for_metric(self, metric: str) -> Any:
        """What an estimator with this metric is given."""
        return self.by_name() if metric == "mixed" else self.numbers


def _fetch(table: Table, expressions: list[str]) -> list[np.ndarray]:
    """Columns of the input, masked where they are NULL."""
    listed = ", ".join(f"{sql} AS v{i}" for i, sql in enumerate(expressions))
    return list(table.connection.execute(f"SELECT {listed} FROM input").fetchnumpy().values())


def _vectors(table: Table, feature: Feature) -> np.ndarray:
    """A column of lists as a matrix; a NULL list is a row of NaN."""
    [lengths] = _fetch(table, [f"len({feature.sql})"])
    present = ~np.ma.getmaskarray(lengths)
    distinct = np.unique(np.ma.compressed(lengths))
    if not len(distinct):
        raise NoCompleteRow(f"Column {feature.name!r} is empty. Give --columns without it.")
    if len(distinct) != 1 or not distinct[0]:
        raise ValueError(
            f"The lists of column {feature.name!r} must have one length from 1, "
            f"and have {distinct[:5].tolist()}. Give --columns without it."
        )
    [values] = _fetch(table, [f"unnest({feature.sql})"])
    matrix = np.full((len(lengths), distinct[0]), np.nan, values.dtype)
    matrix[present] = np.ma.filled(values, np.nan).reshape(-1, distinct[0])
    return matrix


def _blocks(table: Table, features: list[Feature]) -> list[np.ndarray]:
    """Each feature as a real (rows, width) array, NaN where a cell is no number."""
    scalars = [feature for feature in features if feature.kind != "list"]
    blocks = {f: _vectors(table, f) for f in features if f.kind == "list"}
    for start in range(0, len(scalars), _COLUMNS_PER_QUERY):
        batch = scalars[start : start + _COLUMNS_PER_QUERY]
        columns = _fetch(table, [feature.sql for feature in batch])
        blocks.update(
            (f, np.ma.filled(c, np.nan)[:, None]) for f, c in zip(batch, columns, strict=True)
        )
    return [blocks[feature] for feature in features]


def _refuse_strays(table: Table, feature: Feature, block: np.ndarray) -> None:
    """Raise at a cell that is neither a finite number nor empty."""
    column = f"c{feature.position}"
    stray = np.isinf(block).any(axis=1)
    if feature.kind != "list":
        stray |= np.isnan(block[:, 0]) & ~_fetch(table, [missing(column)])[0]
    if not stray.any():
        return
    row = int(stray.argmax())
    [(cell,)] = table.fetch(f"SELECT {column}::VARCHAR FROM input LIMIT 1 OFFSET {row}")
    advice = "Mend it, or leave the column out with --columns."
    if looks_numeric(cell):
        advice = f"Numbers need one notation (see --decimal) and no unit. {advice}"
    raise ValueError(
        f"Row {row + 1} of column {feature.name!r} holds {cell[:40]!r}, which is not a finite "
        f"number ({counted(int(stray.sum()), 'such cell')}). {advice}"
    )


def _categories(table: Table, feature: Feature) -> np.ndarray:
    """Only the distinct cells become Python strings; a million would take a second."""
    cells = [cell for (cell,) in table.fetch(f"SELECT DISTINCT {feature.sql} FROM input") if cell]
    members = ", ".join(map(literal, ["", *cells]))
    [codes] = _fetch(table, [f"enum_code(try_cast({feature.sql} AS ENUM({members})))"])
    names = [None, *(folded(cell).removesuffix(".") or None for cell in cells)]
    return np.array(names, object)[np.ma.filled(codes, 0)]


def read_cells(table: Table, choice: Choice) -> Points:
    """Every row, with its empty cells. Any other cell that is no finite number is an error."""
    features = choice.of_kind("number", "list")
    categories = {feature: _categories(table, feature) for feature in choice.of_kind("category")}
    if table.array is not None and features:
        positions = [feature.position for feature in features]
        is_whole = positions == list(range(table.array.shape[1]))
        numbers = table.array if is_whole else table.array[:, positions]
        blocks = np.hsplit(numbers, len(features))
    else:
        blocks = _blocks(table, features)
        numbers = np.hstack(blocks or [np.empty((len(next(iter(categories.values()))), 0))])
    pairs = list(zip(features, blocks, strict=True))
    if not np.isfinite(numbers).all():
        for feature, block in pairs:
            if not np.isfinite(block).all():
                _refuse_strays(table, feature, block)
    owners = [feature for feature, block in pairs for _ in range(block.shape[1])]
    return Points(numbers, owners, categories, np.ones(len(numbers), bool))


def _ends_in_totals(numbers: np.ndarray) -> bool:
    if len(numbers) < _TOTALS_FROM or np.count_nonzero(np.nan_to_num(numbers[-1])) < 2:
        return False
    sums = np.nansum(numbers[:-1], axis=0)
    return bool((np.isclose(numbers[-1], sums, rtol=1e-4, atol=0) | np.isnan(numbers[-1])).all())


def select_rows(table: Table, points: Points, skip_incomplete: bool, fills: bool = False) -> Points:
    """The rows to cluster. One with an empty number is skipped, left to a metric that ``fills``
    it in, or an error. An empty category is none of these."""
    empty = np.isnan(points.numbers)
    blank = empty.all(axis=1)
    for values in points.categories.values():
        blank[blank] = [value is None for value in values[blank]]
    kept = ~blank if fills and not skip_incomplete else ~(blank | empty.any(axis=1))
    if not kept.all() and not (skip_incomplete and kept.any()):
        row = int(kept.argmin())
        name = points.features[np.append(empty[row], True).argmax()].name
        skip = "give --skip-incomplete to leave such rows without a cluster, " * int(kept.any())
        raise (ValueError if kept.any() else NoCompleteRow)(
            f"Row {row + 1} of column {name!r} has no value "
            f"({counted(int((~kept).sum()), 'incomplete row')} of {len(kept):,}). Fill it in, "
            f"{skip}or leave the column out with --columns."
        )
    if table.separator and _ends_in_totals(points.numbers):
        if not skip_incomplete:
            raise ValueError(
                f"Row {len(kept)}, the last, holds the totals of the rows above. Remove it, or "
                "give --skip-incomplete to leave it without a cluster."
            )
        kept[-1] = False
    if kept.all():
        return points
    categories = {feature: values[kept] for feature, values in points.categories.items()}
    return Points(points.numbers[kept], points.owners, categories, kept)


def read_truth(table: Table, position: int) -> np.ma.MaskedArray:
    """A number for each row's class, masked where the cell is empty. "NA" may be a class."""
    text = f"nfc_normalize(trim(c{position}::VARCHAR))"
    cell = (
        rf"regexp_replace({text}, '^(?:-?(0)|(-?[0-9]+))(?:\.0+)?$', '\1\2')"  # 1.0 is 1, -0 is 0
    )
    known = f"lower({text}) NOT IN ('', 'nan', '-nan')"
    [classes] = _fetch(table, [f"CASE WHEN {known} THEN hash({cell}) END"])
    if not np.ma.count(classes):
        raise EmptyColumn(f"The --truth column {table.label(position)!r} is empty.")
    alike = table.connection.execute(
        f"SELECT min({text}) AS one, max({text}) AS other "
        f"FROM (SELECT DISTINCT c{position} FROM input) WHERE {known} "
        f"GROUP BY lower({text}) HAVING one != other ORDER BY one LIMIT 1"
    ).fetchall()
    for one, other in alike:  # they may be meant to differ, as the letters of an alphabet do
        warnings.warn(
            f"The --truth column {table.label(position)!r} holds {one!r} and {other!r}, "
            "which differ only in letter case. They are scored as two classes.",
            stacklevel=2,
        )
    return np.ma.asarray(classes)
