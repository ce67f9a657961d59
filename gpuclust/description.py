"""What sets each cluster apart, in words."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuclust import conditions
from gpuclust.backends import is_device_array
from gpuclust.conditions import Members, scores, show_value
from gpuclust.parameters import check_integer
from gpuclust.table import Kind, Table, column_names
from gpuclust.validation import as_labels, open_input

_SHOWN = 20
_LONGEST = 40  # characters of a name or a category
_LEAST_SCORE, _PLAIN_SCORE = 0.05, 0.9  # between them, a trait must also beat chance
_HEADER = ("cluster", "rows", "share", "set apart by", "inside", "others", "mean")
_CONDITION_AT = _HEADER.index("set apart by")


class Trait(NamedTuple):
    """A condition on one column that is commoner inside a cluster than outside it."""

    column: Any
    """The column's name, or its number."""
    text: str
    """The condition, such as ``35 <= age < 52``, ``plan = basic`` or ``income is missing``."""
    inside: float
    """The share of the cluster's rows that meet it."""
    outside: float
    """The share of all other rows that meet it."""
    score: float
    """``inside - outside``."""
    category: str | None
    """The category, where the condition names one."""
    mean: float | None
    """The column's mean in the cluster, where the condition is a range. Times are in seconds."""


class Cluster(NamedTuple):
    """One cluster, or with the label -1 the noise."""

    label: int
    size: int
    share: float
    traits: list[Trait]
    """By falling score. Empty if no column tells the cluster from the other rows."""


def printable(value: Any) -> str:
    """Users' text on one short line, with control characters escaped."""
    text = str(value)
    text = text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share <= 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


@dataclass(frozen=True, repr=False)
class Description:
    """The result of `describe`. It prints as a table, also in a notebook.

    Attributes
    ----------
    clusters : list of Cluster
        By rising label, with the noise last.
    kinds : dict
        For each column that a trait names: "number", "boolean", "date", "duration" or "category".
    """

    clusters: list[Cluster]
    kinds: dict[Any, Kind]

    def _lines(self, cluster: Cluster) -> list[tuple[str, ...]]:
        name = "noise" if cluster.label < 0 else str(cluster.label)
        head = name, f"{cluster.size:,}", percent(cluster.share)
        lines: list[tuple[str, ...]] = []
        for trait in cluster.traits:
            mean = "" if trait.mean is None else show_value(trait.mean, self.kinds[trait.column], 3)
            lines.append((*head, trait.text, percent(trait.inside), percent(trait.outside), mean))
            head = ("", "", "")
        return lines or [(*head, "no single column", "", "", "")]

    def _table(self, max_clusters: int | None) -> tuple[list[tuple[str, ...]], str]:
        """The lines of the largest clusters and of the noise, and a note on the rest."""
        real = [cluster for cluster in self.clusters if cluster.label >= 0]
        by_size = sorted(real, key=lambda cluster: -cluster.size)
        shown = sorted(by_size[:max_clusters]) + self.clusters[len(real) :]
        rest = [] if max_clusters is None else by_size[max_clusters:]
        note = f"Not shown: {len(rest):,} more, with {sum(c.size for c in rest):,} rows."
        return [line for cluster in shown for line in self._lines(cluster)], note * bool(rest)

    def to_text(self, max_clusters: int | None = _SHOWN) -> str:
        """The table of the ``max_clusters`` largest clusters (all, with None) and the noise."""
        check_integer("max_clusters", max_clusters, also=[None])
        lines, note = self._table(max_clusters)
        widths = [max(map(len, cells)) for cells in zip(_HEADER, *lines, strict=True)]
        formats = [f"{{:{'<' if at == _CONDITION_AT else '>'}{w}}}" for at, w in enumerate(widths)]
        text = ["  ".join(formats).format(*line).rstrip() for line in [_HEADER, *lines]]
        return "\n".join([*text, note]).rstrip()

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        def row(line: tuple[str, ...], tag: str) -> str:
            # The span keeps a notebook from reading dollar signs as mathematics.
            cells = (html.escape(cell).replace("$", "<span>$</span>") for cell in line)
            sides = ("left" if at == _CONDITION_AT else "right" for at in range(len(line)))
            pairs = zip(sides, cells, strict=True)
            return (
                "<tr>"
                + "".join(f'<{tag} style="text-align:{s}">{c}</{tag}>' for s, c in pairs)
                + "</tr>"
            )

        lines, note = self._table(_SHOWN)
        body = "".join(row(line, "td") for line in lines)
        head = f"<thead>{row(_HEADER, 'th')}</thead>"
        table = f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'
        return table + f"<p>{note}</p>" * bool(note)


def _strongest(members: Members, batches: Iterable[np.ndarray], count: int, width: int) -> Any:
    """Per cluster, the ``count`` best conditions that chance does not explain."""
    n = len(members.of_row)
    doubt = np.sqrt(2 * np.log(1000 * width * len(members.sizes)))  # for so many ranges tried
    kept, bar = np.zeros(0, conditions.CONDITION), np.full(len(members.sizes), _LEAST_SCORE)
    for found in batches:
        score, size, share = (
            scores(members, found),
            members.sizes[found["cluster"]],
            found["all_hits"] / n,
        )
        error = np.sqrt(share * (1 - share) * n / size / np.maximum(n - size, 1))
        is_real = (score >= _PLAIN_SCORE) | ((score > doubt * error) & (found["hits"] > 1))
        new = found[is_real & (score > bar[found["cluster"]]) & (size < n)]
        if len(new):
            kept = np.concatenate([kept, new])
            kept = kept[np.lexsort((-scores(members, kept), kept["cluster"]))]
            place = np.arange(len(kept)) - np.searchsorted(kept["cluster"], kept["cluster"])
            last = kept[place == count - 1]
            bar[last["cluster"]] = scores(members, last)
            kept = kept[place < count]
    return kept


def _wording(name: str, kind: Kind, form: int, low: float, high: float, category: Any) -> str:
    if form == conditions.CATEGORY:
        return f"{name} = {printable(category)}"
    if form != conditions.RANGE:
        return f"{name} is missing" if form == conditions.MISSING else f"{name} != 0"
    if low == -np.inf:
        return f"{name} is given" if high == np.inf else f"{name} < {show_value(high, kind)}"
    if high == np.inf:
        return f"{name} >= {show_value(low, kind)}"
    return f"{show_value(low, kind)} <= {name} < {show_value(high, kind)}"


def describe(
    X: Any,
    labels: Any,
    *,
    max_columns: int = 3,
    feature_names: Sequence[Any] | None = None,
    device: str = "auto",
) -> Description:
    """Give each cluster's size, and the columns that set it apart.

    For each cluster and column, it finds the range of values or the category that is commonest
    inside the cluster compared with all other rows. The shares are exact counts, so units and
    outliers do not matter.

    Parameters
    ----------
    X : array, frame, dict of columns or sparse matrix of shape (n_samples, n_features)
        On the host or on a GPU. It may hold categories, booleans, dates and missing cells, and
        columns that the clustering never saw.
    labels : integer array of shape (n_samples,)
        Negative for noise.
    max_columns : int, default=3
        The most traits to give for one cluster.
    feature_names : sequence of length n_features, optional
        By default the frame's names, or the columns' numbers.
    device : {"auto", "cuda", "cpu"}, default="auto"
        Where to count. "auto" counts where ``X`` is.

    Returns
    -------
    Description
        It prints as a table, and holds the figures in ``clusters``.

    Examples
    --------
    >>> from gpuclust import describe
    >>> table = {"age": [21, 24, 22, 58, 63, 60], "plan": ["free"] * 3 + ["pro"] * 3}
    >>> describe(table, [0, 0, 0, 1, 1, 1])
    cluster  rows  share  set apart by  inside  others  mean
          0     3    50%  age < 50        100%      0%  22.3
                          plan = free     100%      0%
          1     3    50%  age >= 50       100%      0%  60.3
                          plan = pro      100%      0%
    """
    check_integer("max_columns", max_columns)
    device = "cpu" if device == "auto" and not is_device_array(X) else device
    with open_input(X, device, metric="mixed") as (backend, rows, _):
        n, width = rows.shape
        names = (
            column_names(X) if feature_names is None else np.asarray(feature_names, object).tolist()
        )
        if names is not None and len(names) != width:
            raise ValueError(
                f"X has {width:,} columns, and there are {len(names):,} feature_names."
            )
        found, of_row, sizes = backend.xp.unique(
            as_labels(backend, labels, n), return_inverse=True, return_counts=True
        )
        members = Members(backend, of_row.astype(np.int32), backend.to_host(sizes))
        is_table = isinstance(rows, Table)
        search = conditions.table_conditions if is_table else conditions.sparse_conditions
        best = _strongest(members, search(members, rows), int(max_columns), width)
        pairs = zip(backend.to_host(found).tolist(), members.sizes.tolist(), strict=True)
    clusters = [Cluster(label, size, size / n, []) for label, size in pairs]
    kinds: dict[Any, Kind] = {}
    for cluster, column, form, low, high, hits, all_hits, mean in best.tolist():
        key = column if names is None else names[column]
        kind: Kind = rows.kinds[column] if is_table else "number"
        category = None
        if form == conditions.CATEGORY:
            category = (rows.categories[column] or ("False", "True"))[int(low)]
        name = f"column {key}" if isinstance(key, int) else printable(key)
        text, size = _wording(name, kind, form, low, high, category), clusters[cluster].size
        inside, outside, kinds[key] = hits / size, (all_hits - hits) / (n - size), kind
        mean = None if mean != mean else mean
        clusters[cluster].traits.append(
            Trait(key, text, inside, outside, inside - outside, category, mean)
        )
    return Description(sorted(clusters, key=lambda cluster: cluster.label < 0), kinds)
