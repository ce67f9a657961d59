"""Running contenders in processes of their own, and keeping their results."""

import argparse
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from bench import machine
from bench.jobs import Contender, Job, Result
from bench.tables import seconds

_ROOT = Path(__file__).parents[1]
_SET_UP_SECONDS = 600
"""For imports, compiling, making the data and scoring, on top of a peer's time limit."""


def parser(suite: str, about: str | None, limit: float) -> argparse.ArgumentParser:
    """The options that every timed suite has."""
    options = argparse.ArgumentParser(prog=f"python -m bench {suite}", description=about)
    add = options.add_argument
    add("--only", nargs="+", metavar="NAME", help="the rows with these names or name parts")
    add("--quick", action="store_true", help="tiny sizes, to see that it runs")
    add("--no-peers", action="store_true", help="run no peer")
    add("--known-fastest", action="store_true", help="run only each row's first peer")
    add("--processes", type=int, help="to take the median of (default: 3, or 1 with --quick)")
    add("--limit", type=float, default=limit, help=f"seconds for a peer's run (default: {limit:g})")
    add("--budget", type=float, help="seconds for everything; ours run first, then the peers")
    add("--reuse", type=Path, metavar="JSON", help="take peers' results from an earlier --json")
    add("--json", type=Path, metavar="OUT", help="write every result, as it comes")
    add("--seed", type=int, default=0, help="of the generated data")
    return options


def chosen(names: Sequence[str], only: Sequence[str] | None) -> list[str]:
    """The names that ``--only`` picks: a name picks itself, a part all that hold it."""
    picked = set() if only else set(names)
    for part in only or ():
        found = [part] if part in names else [name for name in names if part in name]
        if not found:
            raise SystemExit(f"No row is named {part!r}. The names are: {', '.join(names)}")
        picked.update(found)
    return [name for name in names if name in picked]


def run_python(
    arguments: list[str], folder: str, timeout: float | None = None, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Run Python on this checkout, installed or not, with BLAS free to pick its best kernels."""
    dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    search_path = filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")])
    environment.update(variables, PYTHONPATH=os.pathsep.join(search_path))
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=timeout
    )


def failure(process: subprocess.CompletedProcess[str]) -> str:
    """Why a process ended badly, in a line."""
    last = process.stderr.strip().rpartition("\n")[2]
    return f"failed: {f'signal {-process.returncode}' if process.returncode < 0 else last[:400]}"


class Runner:
    """Measures each (contender, job) once, under the options of `parser`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.processes = options.processes or (1 if options.quick else 3)
        self.machine = machine.describe()
        self.deadline = time.monotonic() + (options.budget or float("inf"))
        self.results: dict[str, Result] = {}
        self.earlier: dict[str, Result] = {}
        self.failed: list[str] = []
        if options.reuse:
            saved = json.loads(options.reuse.read_text())
            for heading in ("Hardware", "Threads"):
                if saved["machine"][heading] != self.machine[heading]:
                    raise SystemExit(f"{options.reuse} is from {saved['machine'][heading]!r}.")
            self.earlier = {key: Result(**result) for key, result in saved["results"].items()}

    def sized(self, job: Job) -> Job:
        """The job as it is run."""
        return replace(job.shrunk() if self.options.quick else job, seed=self.options.seed)

    def peers(self, peers: Sequence[Contender]) -> Sequence[Contender]:
        """Those to show: with ``--known-fastest``, up to the first that is installed."""
        if self.options.no_peers:
            return ()
        installed = (i + 1 for i, peer in enumerate(peers) if not peer.absent())
        return peers[: next(installed, None)] if self.options.known_fastest else peers

    def measure_all(self, pairs: Iterable[tuple[Contender, Job]]) -> None:
        """In order, so that rivals meet the machine in one state. A budget cuts off peers only."""
        if self.options.budget is not None:
            pairs = sorted(pairs, key=lambda pair: not pair[0].ours)
        for contender, job in pairs:
            self.measure(contender, job)

    def measure(self, contender: Contender, job: Job) -> Result:
        """The result, from this run, from ``--reuse`` or from a new process."""
        job = self.sized(job)
        key = f"{contender.name} {json.dumps([contender.options, asdict(job)], sort_keys=True)}"
        if key not in self.results:
            result = self._reused(key) if not contender.ours else None
            result = result or self._median(contender, job)
            self.keep(key, f"{contender.name} on {job}", result, contender.ours)
        return self.results[key]

    def keep(self, key: str, title: str, result: Result, ours: bool) -> None:
        """Report a result on standard error, and save all results so far."""
        self.results[key] = result
        if ours and result.note.startswith("failed"):
            self.failed.append(title)
        print(f"{title}: {seconds(result.seconds)} {result.note}", file=sys.stderr, flush=True)
        if self.options.json:
            kept = {key: asdict(r) for key, r in {**self._reusable(), **self.results}.items()}
            saved = {"machine": self.machine, "results": kept}
            self.options.json.write_text(json.dumps(saved, indent=1))

    def finish(self) -> None:
        """End with a failing status if any of our own contenders failed."""
        if self.failed:
            raise SystemExit(f"Failed: {'; '.join(self.failed)}")

    def _reusable(self) -> dict[str, Result]:
        """Earlier results stay in a file that is both reused and written."""
        return self.earlier if self.options.json == self.options.reuse else {}

    def _reused(self, key: str) -> Result | None:
        result = self.earlier.get(key, Result())
        if result.seconds is not None:
            return replace(result, note="reused")
        return result if (result.limit or 0) >= self.options.limit else None

    def _median(self, contender: Contender, job: Job) -> Result:
        """The run of median time. One that gives no result is not tried again."""
        runs: list[Result] = []
        for _ in range(self.processes):
            result = self.run_once(contender, job)
            if result.seconds is None:
                if runs and not result.note.startswith("failed"):  # only time ran out
                    break
                return result
            runs.append(result)
        runs.sort(key=lambda run: run.seconds or 0)
        return replace(runs[len(runs) // 2], runs=len(runs))

    def run_once(self, contender: Contender, job: Job) -> Result:
        """One run in a process of its own."""
        if contender.absent():
            return Result(note=f"absent: no {', '.join(contender.absent())}")
        limit = None if contender.ours else self.options.limit
        timeout = min(self.deadline - time.monotonic(), _SET_UP_SECONDS + (limit or 3600))
        if timeout <= 0:
            return Result(note="not run: the budget was spent")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "request").write_bytes(pickle.dumps((contender, job, limit)))
            try:
                process = run_python(["-m", "bench.worker"], folder, timeout)
            except subprocess.TimeoutExpired:
                return Result(note=f"stopped after {timeout:.0f} s, set-up included")
            if process.returncode == -signal.SIGALRM:
                return Result(limit=limit, note=f"stopped at {limit:g} s")
            if process.returncode:
                return Result(note=failure(process))
            result: Result = pickle.loads(Path(folder, "result").read_bytes())
        return result
