"""Every stated limit; ``docs/limits.md`` gives the same list to users."""

MAX_ROWS = 2**31 - 1
"""Vertex numbers are int32."""

MAX_CUDA_NEIGHBORS = 2048
"""One GPU thread keeps each query's heap, so longer lists are slow."""

MAX_EIGENVECTORS = 2048
"""Rayleigh-Ritz is cubic in the number of eigenvectors."""

MAX_DENSE_VERTICES = 6_000
"""``eigen_solver="dense"`` is cubic in the number of vertices."""

MAX_EXACT_SUBCLUSTERS = 50_000
"""Exact merging is quadratic in the number of sub-clusters when there are many columns."""


class LimitError(ValueError):
    """The job is past a stated limit. The message says what to change."""


class MemoryLimitError(LimitError, MemoryError):
    """The job needs more memory than the device has free."""


def require_at_most(value: int, limit: int, what: str, advice: str) -> None:
    """Refuse a count of ``what`` that is past its limit."""
    if value > limit:
        raise LimitError(f"{value:,} {what} is past the limit of {limit:,}. {advice}")


def require_memory(needed: float, free: int, what: str, advice: str) -> None:
    """Refuse ``what`` before it takes ``needed`` bytes, if they are not free."""
    if needed > free:
        raise MemoryLimitError(
            f"{what} needs about {needed / 1e9:,.2f} GB of memory, "
            f"and {free / 1e9:,.2f} GB is free. {advice}"
        )
