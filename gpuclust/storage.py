"""The form in which pickles hold a model, and the migrations from earlier forms.

A pickle holds built-in types and NumPy arrays under the keys given here, so records may be renamed
and moved freely. To store a new field, give it a default in its record and add it to that record's
table below; older pickles then load with the default. A new constructor parameter needs nothing.
Raise `FORMAT` and add a migration only when a released key changes its place or its meaning.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import gpuclust
from gpuclust.backends import select_backend
from gpuclust.backends.base import Backend, Graph
from gpuclust.neighbors.metric import MetricMap
from gpuclust.neighbors.vertices import Vertices
from gpuclust.partition.dendrogram import Tree
from gpuclust.records import Cut, Embedding, Fitted, Model, NoiseCutting

FORMAT = 2

Stored = dict[str, Any]


class Codec(NamedTuple):
    """How a value other than None becomes plain, and how it comes back on a backend."""

    pack: Callable[[Any, Backend], Any]
    unpack: Callable[[Any, Backend], Any]


def _pack_array(array: Any, backend: Backend) -> Any:
    array = backend.to_host(array)
    if scipy.sparse.issparse(array):
        return {name: getattr(array, name) for name in ("data", "indices", "indptr", "shape")}
    return array


def _unpack_array(stored: Any, backend: Backend) -> Any:
    if isinstance(stored, dict):
        parts = stored["data"], stored["indices"], stored["indptr"]
        return backend.to_device(scipy.sparse.csr_matrix(parts, shape=stored["shape"]))
    return backend.to_device(np.asarray(stored))


_PLAIN = Codec(lambda value, _: value, lambda value, _: value)
_ARRAY = Codec(_pack_array, _unpack_array)


def _record(kind: type, **table: tuple[str, Codec]) -> Codec:
    """The codec of a record, from ``key=(field, codec)``. A field named "backend" is supplied."""
    fields = set(inspect.signature(kind).parameters)
    unlisted = fields - {"backend"} - {field for field, _ in table.values()}
    assert not unlisted, f"{kind.__name__} has fields that would not be stored: {unlisted}"

    def pack(record: Any, backend: Backend) -> Stored:
        values = ((key, getattr(record, field), codec) for key, (field, codec) in table.items())
        return {k: None if v is None else codec.pack(v, backend) for k, v, codec in values}

    def unpack(stored: Stored, backend: Backend) -> Any:
        values = {
            field: None if stored[key] is None else codec.unpack(stored[key], backend)
            for key, (field, codec) in table.items()
            if key in stored
        }
        return kind(**values, **({"backend": backend} if "backend" in fields else {}))

    return Codec(pack, unpack)


_METRIC = _record(
    MetricMap,
    metric=("metric", _PLAIN),
    shift=("shift", _PLAIN),
    scale=("scale", _PLAIN),
    matrix=("matrix", _PLAIN),
    unit=("unit", _PLAIN),
    correlation=("correlation", _PLAIN),
    widen=("widen", _PLAIN),
    table=("table", _PLAIN),
)
VERTICES = _record(
    Vertices,
    points=("points", _ARRAY),
    metric=("metric", _METRIC),
    mass=("mass", _ARRAY),
    of_row=("of_row", _ARRAY),
    rank=("rank", _ARRAY),
    total_weight=("total_weight", _PLAIN),
    search=("search", _PLAIN),
    ignored=("ignored", _ARRAY),
    empty=("empty", _ARRAY),
)
_GRAPH = _record(
    Graph, indptr=("indptr", _ARRAY), indices=("indices", _ARRAY), weights=("weights", _ARRAY)
)
_CUTTING = _record(
    NoiseCutting,
    core=("core", _ARRAY),
    sup=("sup", _PLAIN),
    reverse_density=("reverse_density", _ARRAY),
    noise_threshold=("threshold", _PLAIN),
    uncut_indices=("uncut_indices", _ARRAY),
    uncut_weights=("uncut_weights", _ARRAY),
)
_TREE = _record(
    Tree,
    subclusters=("subclusters", _ARRAY),
    children=("children", _PLAIN),
    similarities=("similarities", _PLAIN),
    crossing=("crossing", _PLAIN),
    modularity=("modularity", _PLAIN),
    sizes=("sizes", _PLAIN),
    masses=("masses", _PLAIN),
    volumes=("volumes", _PLAIN),
    boundaries=("boundaries", _PLAIN),
    nearness=("nearness", _PLAIN),
)
_EMBEDDING = _record(
    Embedding,
    embedding=("vectors", _ARRAY),
    embedded=("places", _ARRAY),
    eigenvalues=("eigenvalues", _PLAIN),
    residuals=("residuals", _PLAIN),
)
_MODEL = _record(
    Model,
    vertices=("vertices", VERTICES),
    graph=("graph", _GRAPH),
    seed=("seed", _PLAIN),
    recall=("recall", _PLAIN),
    dimension=("dimension", _PLAIN),
    weight_unit=("weight_unit", _PLAIN),
    cutting=("cutting", _CUTTING),
    spacing=("spacing", _ARRAY),
    subclusters=("subclusters", _ARRAY),
    tree=("tree", _TREE),
)
_CUT = _record(
    Cut,
    labels=("labels", _ARRAY),
    scores=("scores", _PLAIN),
    levels=("levels", _PLAIN),
    embedding=("embedding", _EMBEDDING),
    tree=("tree", _TREE),
)


def _from_format_1(stored: Stored) -> Stored:
    """Format 1 had the vertices' keys at the top, and the other records' keys in one "state"."""
    old, attributes = stored["fitted"], stored["attributes"]
    if old is None:
        return stored
    state, parameters = old["state"], old["parameters"]
    seed, count = parameters["random_state"], parameters["n_clusters"]
    model = {key: state[key] for key in ("recall", "dimension", "weight_unit") if key in state}
    model |= {"vertices": old, "graph": old["graph"]}
    model["seed"] = int(seed) if isinstance(seed, int | np.integer) else 0
    cut = {"labels": old["labels"], "scores": attributes["cluster_count_scores_"]}
    if "core" in state:
        model["cutting"] = state
    if "embedding" in state:
        cut["embedding"] = state
    if "children" in state:
        # Chameleon made more parts than usual for a high count, and such a tree serves no other.
        parts = parameters.get("n_partitions", np.inf)
        highest = min(256, len(old["mass"]) // 8) / 4 if parts == "auto" else parts
        (cut if count != "auto" and count > max(highest, 1) else model)["tree"] = state
    return stored | {"fitted": {"model": model, "cut": cut, "parameters": parameters}}


def _check_format(stored: Stored) -> None:
    if stored["format"] > FORMAT:
        raise ValueError(
            f"This model is stored in format {stored['format']}, and this release of gpuclust "
            f"reads formats up to {FORMAT}. Upgrade gpuclust."
        )


def _defaults(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def pack_estimator(attributes: dict[str, Any], fitted: Fitted | None) -> Stored:
    """The state of an estimator's pickle. ``attributes`` must be plain already."""
    stored: Stored = {"format": FORMAT, "attributes": attributes, "fitted": None}
    if fitted is not None:
        backend = fitted.model.vertices.backend
        stored["fitted"] = {
            "model": _MODEL.pack(fitted.model, backend),
            "cut": _CUT.pack(fitted.cut, backend),
            "parameters": fitted.parameters,
        }
    return stored


def unpack_estimator(kind: type, stored: Stored) -> tuple[dict[str, Any], Fitted | None]:
    """The attributes and the fit, on the CPU, from the state of a pickle of any format."""
    _check_format(stored)
    if stored["format"] == 1:
        stored = _from_format_1(stored)
    defaults, found, fitted = _defaults(kind), stored["fitted"], None
    if found is not None:
        cpu = select_backend("cpu")
        model, cut = _MODEL.unpack(found["model"], cpu), _CUT.unpack(found["cut"], cpu)
        fitted = Fitted(model, cut, defaults | found["parameters"], cpu)
    return defaults | stored["attributes"], fitted


def pack_wrapper(attributes: dict[str, Any], estimator: Any) -> Stored:
    """The state of a pickle whose fit is one value that pickles by itself, or None."""
    return {"format": FORMAT, "attributes": attributes, "fitted": estimator}


def unpack_wrapper(kind: type, stored: Stored) -> tuple[dict[str, Any], Any]:
    """The inverse of `pack_wrapper`, for any format."""
    if "format" not in stored:  # format 1 was the instance's own dict
        private = "_model", "_on_workers", "_metric"
        attributes = {name: value for name, value in stored.items() if name not in private}
        stored = pack_wrapper(attributes, stored.get("_model"))
    _check_format(stored)
    return _defaults(kind) | stored["attributes"], stored["fitted"]


class PickledByName:
    """Makes pickles hold a class's public name, and not the module that defines it."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        package, *inside = type(self).__module__.split(".")
        if package != "gpuclust":  # a user's subclass
            return super().__reduce_ex__(protocol)
        name = ("dask." if inside[0] == "dask" else "") + type(self).__name__
        return gpuclust.blank_estimator, (name,), self.__getstate__()
