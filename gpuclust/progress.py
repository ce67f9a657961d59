"""Stage timings and progress bars for one fit."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 2.0
"""A fit shorter than this shows no bar unless ``verbose`` asks for one."""


class _Recorder:
    def __init__(self, verbose: bool | int | None, synchronize: Callable[[], None]) -> None:
        self.timings: dict[str, float] = {}
        self.synchronize = synchronize
        self.stage: str | None = None
        self.bar: Any = None
        self.show_from = float("inf")
        if verbose or (verbose is None and _is_interactive()):
            self.show_from = time.perf_counter() + (0 if verbose else QUIET_SECONDS)

    def draw(self, fraction: float) -> None:
        if self.stage is None or time.perf_counter() < self.show_from:
            return
        if self.bar is None:
            from tqdm.auto import tqdm

            layout = "{desc:<12}{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            self.bar = tqdm(desc=self.stage, total=1.0, bar_format=layout)
        self.bar.update(max(0.0, fraction - self.bar.n))


_recorder: ContextVar[_Recorder | None] = ContextVar("recorder", default=None)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def record(
    verbose: bool | int | None, synchronize: Callable[[], None]
) -> Iterator[dict[str, float]]:
    """Collect the seconds of each `stage` that runs inside, and show bars as ``verbose`` says."""
    recorder = _Recorder(verbose, synchronize)
    token = _recorder.set(recorder)
    try:
        yield recorder.timings
    finally:
        _recorder.reset(token)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Time a stage. One that runs inside another counts towards the outer one."""
    recorder = _recorder.get()
    if recorder is None or recorder.stage is not None:
        yield
        return
    recorder.stage = name
    start = time.perf_counter()
    try:
        recorder.draw(0.0)
        yield
        recorder.synchronize()
        recorder.draw(1.0)
    finally:
        recorder.timings[name] = recorder.timings.get(name, 0.0) + time.perf_counter() - start
        if recorder.bar is not None:
            recorder.bar.close()
        recorder.stage = recorder.bar = None


def advance(fraction: float) -> None:
    """Report that the current stage is at least this far along."""
    recorder = _recorder.get()
    if recorder is not None:
        recorder.draw(min(fraction, 1.0))


@contextmanager
def note(text: str) -> Iterator[None]:
    """Say beside the current stage's bar what it waits for meanwhile."""
    advance(0.0)
    bar = getattr(_recorder.get(), "bar", None)
    if bar is not None:
        bar.set_postfix_str(text)
    try:
        yield
    finally:
        if bar is not None:
            bar.set_postfix_str("")
