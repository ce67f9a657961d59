"""A target: a job, its peers and what must hold; and the tables of a list of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench import tables
from bench.jobs import Contender, Job, Result
from bench.runner import Runner
from bench.worker import WARM_ROWS

QUALITY_MARGIN = 0.01
"""A ratio counts only if our quality is no worse than the peer's less this."""


@dataclass(frozen=True)
class Target:
    """A row of a table. The peer that is known to be fastest comes first."""

    name: str
    ours: Contender
    job: Job
    peers: Sequence[Contender] = ()
    speedup: float | None = None  # over the fastest peer
    slowdown: float | None = None  # at most this many times a "peer" of our own
    seconds: float | None = None
    gigabytes: float | None = None
    quality: float | None = None  # for a search, it stands in for the peer's
    reference: Job | None = None  # the peers' job, if it is another

    def job_of(self, contender: Contender) -> Job:
        """The job that our contender, or a peer, runs."""
        return self.job if contender is self.ours else self.reference or self.job

    def goal(self) -> str:
        """What must hold, in words."""
        wordings = {
            "{:g}x": self.speedup,
            "within {:g}x": self.slowdown,
            "{:g} s": self.seconds,
            "{:g} GB": self.gigabytes,
            "quality {:g}": self.quality,
        }
        return ", ".join(text.format(value) for text, value in wordings.items() if value)


def least_seconds(result: Result) -> float | None:
    """The time that a run took, or after which it was stopped."""
    return result.limit if result.seconds is None else result.seconds


def verdict(target: Target, ours: Result, peer: Result | None) -> str:
    """ "met", "missed" with the reasons, or "open" where the measurements do not tell."""
    if ours.seconds is None or ours.quality is None:
        return "open"
    needed = target.quality
    if target.speedup and peer and peer.quality is not None and not (needed and target.job.search):
        needed = max(needed or -1, peer.quality - QUALITY_MARGIN)
    missed = {
        "quality": needed is not None and ours.quality < needed,
        "time": bool(target.seconds and ours.seconds > target.seconds),
        "memory": bool(target.gigabytes and (ours.peak_bytes or 0) > target.gigabytes * 1e9),
    }
    known = True
    if wanted := target.speedup or (target.slowdown and 1 / target.slowdown):
        # A peer that was stopped has no quality to hold ours against, and only a least time.
        known = peer is not None and peer.seconds is not None
        missed["ratio"] = known and peer is not None and (peer.seconds or 0) < wanted * ours.seconds
    reasons = [name for name, is_missed in missed.items() if is_missed]
    return f"missed: {', '.join(reasons)}" if reasons else "met" if known else "open"


def shown_peers(runner: Runner, target: Target) -> Sequence[Contender]:
    """A reference of our own is run even under ``--no-peers``."""
    return target.peers if target.slowdown else runner.peers(target.peers)


def fastest_peer(runner: Runner, target: Target) -> tuple[str, Result | None]:
    """The name and result of the fastest peer; without any, what became of each.

    Where a search must reach a recall, peers that miss it count only if all do.
    """
    shown = shown_peers(runner, target)
    results = {peer.name: runner.measure(peer, target.job_of(peer)) for peer in shown}
    if target.job.search and target.quality:
        least = target.quality - QUALITY_MARGIN
        results = {name: r for name, r in results.items() if (r.quality or 0) >= least} or results
    timed = {name: time for name, result in results.items() if (time := least_seconds(result))}
    if not timed:
        return "; ".join(f"{name}: {result.note}" for name, result in results.items()), None
    name = min(timed, key=timed.__getitem__)
    return name, results[name]


def ratio(ours: Result, peer: Result | None, inverse: bool = False) -> str:
    """How many times as fast as the peer we are, or with ``inverse`` how many times as slow."""
    time = peer and least_seconds(peer)
    if not (peer and time and ours.seconds):
        return ""
    if inverse:
        return f"{tables.factor(ours.seconds / time)} its time"
    return ("over " if peer.seconds is None else "") + tables.factor(time / ours.seconds)


def figures(result: Result) -> list[str]:
    """Time, quality and peak memory as cells."""
    time = tables.seconds(result.seconds) or result.note
    return [time, tables.score(result.quality), tables.gigabytes(result.peak_bytes)]


def measure_targets(runner: Runner, targets: Sequence[Target]) -> None:
    """Run all that the targets need."""
    pairs = ((c, t.job_of(c)) for t in targets for c in (t.ours, *shown_peers(runner, t)))
    runner.measure_all(pairs)


def print_targets(runner: Runner, title: str, targets: Sequence[Target]) -> None:
    """Each target beside its fastest peer, then every contender with its stages."""
    summary, details = [], []
    for target in targets:
        ours = runner.measure(target.ours, target.job)
        name, peer = fastest_peer(runner, target)
        job = f"{target.ours.name}, {runner.sized(target.job)}"
        name += f", {runner.sized(target.reference)}" if target.reference else ""
        met = "not judged" if runner.options.quick else verdict(target, ours, peer)
        compared = ratio(ours, peer, inverse=bool(target.slowdown))
        row = [target.name, job, target.goal(), met, compared, *figures(ours), name]
        summary.append(row + (figures(peer) if peer else []))
        for contender in (target.ours, *shown_peers(runner, target)):
            result = runner.measure(contender, target.job_of(contender))
            notes = tables.stages(result.stages) or (result.note if result.seconds else "")
            details.append([target.name, contender.name, *figures(result), result.runs, notes])
    measures = ["Time", "ARI or recall", "Peak memory"]
    header = ["Name", "Job", "Target", "Result", "Ratio", *measures, "Fastest peer"]
    if targets:
        tables.print_table(title, [*header, "Its time", "Its quality", "Its memory"], summary)
        tables.print_table(
            "Every contender", ["Name", "Contender", *measures, "Processes", "Stages"], details
        )


def print_conditions(
    runner: Runner, memory: str = "the whole process's resident peak", device: str = "cpu"
) -> None:
    """The machine and the method of timing."""
    method = (
        f"a process is warmed on up to {WARM_ROWS[device]:,} rows, and its first call at full size "
        f"is timed; the median of {runner.processes} process(es) for each contender"
    )
    quality = f"a ratio counts if our ARI or recall is at least the peer's less {QUALITY_MARGIN}"
    tables.print_facts({**runner.machine, "Timing": method, "Memory": memory, "Quality": quality})
