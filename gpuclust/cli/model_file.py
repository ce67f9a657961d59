"""The file of ``--save-model``: a pickled dict of the estimator and the columns that it takes."""

import pickle
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from gpuclust.cli.columns import Feature, Kind
from gpuclust.cli.files import atomic

_FORMAT = 1


class SavedModel(NamedTuple):
    """The items of the dict, besides "format"."""

    estimator: Any
    columns: list[tuple[str, Kind, int]]  # name, kind, coordinates; in the estimator's order
    table_width: int  # columns of the fitted table, used or not
    fills: bool  # an empty number is filled in, and no error


def save(estimator: Any, owners: list[Feature], table_width: int, fills: bool, path: Path) -> None:
    """Write a model whose input had a column for each of ``owners``."""
    columns = [(feature.name, feature.kind, count) for feature, count in Counter(owners).items()]
    stored = {"format": _FORMAT, **SavedModel(estimator, columns, table_width, fills)._asdict()}
    with atomic(path) as scratch, scratch.open("wb") as file:
        pickle.dump(stored, file, protocol=5)


def load(path: Path) -> SavedModel:
    """Read a model. Like any pickle, it can run code."""
    refusal = f"{path} is not a whole model file from gpuclust cluster --save-model"
    with path.open("rb") as file:
        if file.peek(1)[:1] != pickle.PROTO:  # a table given in its place could pass for a pickle
            raise ValueError(f"{refusal}. The order is: gpuclust predict MODEL FILE.")
        try:
            stored = pickle.load(file)
        except (AttributeError, EOFError, IndexError, pickle.UnpicklingError) as error:
            raise ValueError(f"{refusal}: {error}.") from None
    if not isinstance(stored, dict) or not {"format", "estimator"} <= stored.keys():
        raise ValueError(f"{refusal}.")
    if stored["format"] > _FORMAT:
        raise ValueError(f"{path} was written by a later release. Upgrade gpuclust.")
    return SavedModel(*(stored[name] for name in SavedModel._fields))
