"""The hardware and versions behind a table."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import psutil

_PACKAGES = re.compile(
    r"gpuclust|numpy|scipy|scikit-learn|numba|pyamg|pymetis|faiss-\w+|fast[-_]hdbscan|genieclust"
    r"|lumbermark|quitefastmst|pynndescent|chameleon[-_]cluster|cupy.*|cuml.*|flashlib|torch"
    r"|evoc|umap[-_]learn|igraph|networkit|sparse[-_]dot[-_]topn"
)


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", details.read_text()) if details.exists() else []
    return names[0] if names else platform.processor() or platform.machine()


def hardware() -> str:
    """The processor, the cores that this process may use, the memory and any GPU."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parts = [_processor(), f"{cores} cores", f"{psutil.virtual_memory().total / 1e9:.0f} GB"]
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"]
        listing = subprocess.run(query, capture_output=True, text=True)
        parts += listing.stdout.splitlines() if listing.returncode == 0 else []
    return ", ".join([*parts, platform.system()])


def versions() -> str:
    """Python's, and those of the libraries that are measured."""
    found = {d.name: d.version for d in metadata.distributions() if _PACKAGES.fullmatch(d.name)}
    listed = (f"{name} {version}" for name, version in sorted(found.items()))
    return ", ".join([f"Python {platform.python_version()}", *listed])


def thread_settings() -> str:
    """The variables of the environment that hold a library to fewer threads."""
    names = sorted(name for name in os.environ if name.endswith("_NUM_THREADS"))
    return " ".join(f"{name}={os.environ[name]}" for name in names) or "all cores"


def describe() -> dict[str, str]:
    """All of the above, by heading."""
    return {"Hardware": hardware(), "Versions": versions(), "Threads": thread_settings()}
