"""What is measured, on what, and what comes of it. These records cross between processes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

type Call = Callable[[], Any]
"""The timed call. It returns labels, a fitted estimator, or neighbours' indices."""

QUICK_ROWS = 1_000


@dataclass(frozen=True)
class Job:
    """A data set, to be clustered or, with ``search``, to have each row's k neighbours found."""

    data: str  # a generator's name, the stem of a stored set, or FOLDER/text
    rows: int
    columns: int = 2
    clusters: int = 16
    k: int = 15
    search: bool = False
    form: str = "plain"  # see `bench.forms`
    device: str = "cpu"
    seed: int = 0

    def at_most(self, rows: int) -> "Job":
        """The job on no more than ``rows``, with ten of them to a cluster at least."""
        if rows >= self.rows:
            return self
        return replace(self, rows=rows, clusters=min(self.clusters, max(2, rows // 10)))

    def shrunk(self) -> "Job":
        """The job at a size that only shows that it runs."""
        return self.at_most(max(QUICK_ROWS, self.rows // 1000))

    def __str__(self) -> str:
        form = "" if self.form == "plain" else f", {self.form}"
        width = f" x {self.columns}" if self.columns else ""
        return f"{self.data.rpartition('/')[2]} {self.rows:,}{width}{form}"


@dataclass(frozen=True)
class Contender:
    """A way to do a job. ``prepare(X, job, **options)`` gives the `Call`, and is not timed."""

    name: str
    prepare: Callable[..., Call]
    options: dict[str, Any] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # modules
    ours: bool = False

    def absent(self) -> list[str]:
        """The modules that it needs and that are not installed."""
        return [module for module in self.needs if find_spec(module) is None]


@dataclass(frozen=True)
class Result:
    """One contender's measurement of one job."""

    seconds: float | None = None  # None if it gave no result, and then `note` says why
    quality: float | None = None  # ARI or recall
    peak_bytes: int | None = None
    stages: dict[str, float] = field(default_factory=dict)
    runs: int = 0  # processes
    limit: float | None = None  # the seconds after which it was stopped, if it was
    note: str = ""
