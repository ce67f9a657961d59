"""The host as a device."""

from pathlib import Path
from typing import Any

import psutil

from gpuclust.backends.base import Array

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def to_device(array: Any) -> Array:
    return array


def to_host(array: Array) -> Any:
    return array


def synchronize() -> None:
    """Nothing is ever queued on the CPU."""


def free_memory() -> int:
    free = int(psutil.virtual_memory().available)
    # psutil sees the whole machine, also from inside a container with a smaller allowance.
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - int(psutil.Process().memory_info().rss))
    return free
