"""What a GPU would compile, launch and issue, counted with no GPU. It needs a checkout."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import gpuclust
from bench.tables import print_facts, print_table
from bench.workloads import GENERATORS

# Data, columns, search, and rows: of the first fit, of the counted one, and of others
FITS = [
    ("grid", 2, "auto", (30_000, 30_000, 1_000, 100_000)),
    ("manifold", 64, "auto", (4_000, 4_000, 1_000)),
    ("topics", 384, "approximate", (4_000, 4_000, 2_000)),
]
KD_ROWS, KD_NEIGHBORS = 2**17, 30
COMPILERS = ("own", "CuPy", "CUB", "Numba")


def count_fits(data: str, columns: int, rows: tuple[int, ...], *options: str) -> Any:
    """The records of ``tests.emulator.first_fit``, from a process with an empty Numba cache."""
    command = [sys.executable, "-m", "tests.emulator.first_fit", data, *map(str, (columns, *rows))]
    cold = "--compile" in options
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        root = Path(__file__).parents[1]
        return json.loads(subprocess.check_output([*command, *options], env=env, cwd=root))


def _print_fits(quick: bool) -> None:
    rows = []
    for data, columns, search, sizes in FITS[:1] if quick else FITS:
        options = ["--search", search] + ([] if quick else ["--compile"])
        sizes = (500, 500) if quick else sizes
        first, counted, *others = count_fits(data, columns, sizes, *options)
        times = [first["seconds"].get(kind, 0) for kind in COMPILERS]
        later = sum(sum(fit["seconds"].values()) for fit in others)
        job = f"`{data}` {sizes[0]:,} x {columns}" + ("" if search == "auto" else f", {search}")
        compiling = (f"{seconds:.1f}" for seconds in (sum(times), *times, later))
        rows.append(
            [job, counted["launches"], counted["syncs"], len(first["compiled"]), *compiling]
        )
    header = ["Default fit", "Launches", "Syncs", "NVRTC runs", "Compiling, s"]
    print_table("Fits", [*header, "Our kernels", *COMPILERS[1:], "At other sizes"], rows)


def _print_kd_search(card: Any, n: int) -> None:
    rows = []
    for real in (np.float32, np.float64):
        card.issued["kd_search"] = issued = Counter[str]()
        gpuclust.nearest_neighbors(
            GENERATORS["uniform"](n, 3, 1, 0)[0].astype(real), KD_NEIGHBORS, device="cuda"
        )
        per_warp = (f"{32 * issued[kind] / n:,.0f}" for kind in ("all", "float64"))
        rows.append([f"`uniform` {n:,} x 3, {real.__name__}, k = {KD_NEIGHBORS}", *per_warp])
    print_table("The k-d search", ["Job", "PTX instructions a warp", "In float64"], rows)


def _launch_every_kind(quick: bool) -> None:
    """Small float32 jobs that reach the kernels of the benchmark's targets."""
    X = GENERATORS["grid"](3000, 2, 16, 0)[0].astype(np.float32)
    assert len(gpuclust.SpectralClustering(16, device="cuda").fit(X).embedding_) == len(X)
    for columns, search in [] if quick else [(64, "exact"), (384, "exact"), (384, "approximate")]:
        X = GENERATORS["topics"](2000, columns, 20, 0)[0]
        gpuclust.nearest_neighbors(X, 15, search=search, device="cuda")


def _is_heavy(loop: Counter[str]) -> bool:
    """The other kernels are bound by memory."""
    return loop["tensor"] > 0 or loop["float32"] + loop["float64"] >= 64


def _print_kernels(launched: dict[tuple[str, str], tuple[int, int]]) -> None:
    nvrtc, sass = (import_module(f"tests.emulator.{name}") for name in ("nvrtc", "sass"))
    rows, kinds = [], ("all", "tensor", "float32", "float64", "memory")
    for text in dict.fromkeys(text for text, _ in launched):
        defines = [line[8:].replace(" ", "=") for line in text.partition("#line")[0].splitlines()]
        if "REAL=double" in defines:
            continue
        cubin, resources = nvrtc.assemble(text)
        for name, code in sass.disassemble(cubin).items():
            loop, used = sass.hot_loop(code), resources.get(name)
            if (text, name) in launched and (_is_heavy(loop) or name == "choose_moves"):
                warps = sass.resident_warps(used, *launched[text, name])
                variant = " ".join(each for each in defines if not each.startswith("REAL"))
                cells = [used.registers, used.spilled, f"{warps / 64:.0%}"]
                rows.append(
                    [f"`{name}` {variant}".strip(), *cells, *(loop[kind] for kind in kinds)]
                )
    header = ["Kernel", "Registers", "Bytes spilled", "Occupancy", "Hot loop", "Tensor"]
    print_table("Kernels on sm_90", [*header, "float32", "float64", "Memory"], sorted(rows))


def main(argv: list[str]) -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser("python -m bench counts", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny jobs, and no compile times")
    quick = parser.parse_args(argv).quick
    _print_fits(quick)
    with import_module("tests.emulator").emulate() as card:
        _launch_every_kind(quick)
        _print_kd_search(card, 256 if quick else KD_ROWS)
    _print_kernels(card.shapes)
    compiler = import_module("tests.emulator.nvrtc").describe()
    versions = f"{compiler}, CuPy {import_module('cupy').__version__}"
    print_facts({"Counted": f"with no GPU, by {versions}; times are the processor's seconds"})
