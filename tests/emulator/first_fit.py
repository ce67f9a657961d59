"""Counts what a first fit on a GPU would compile, and what the next would launch and wait for.

``python -m tests.emulator.first_fit --help``. It prints JSON, and needs a process of its own.
"""

from tests.emulator import shadow  # isort: skip

import argparse
import json
import time
from collections import Counter

import numba.core.event
import numpy as np

from bench.workloads import GENERATORS
from gpuclust import SpectralClustering
from gpuclust.backends import select_backend
from tests.emulator import emulate
from tests.emulator.mock_device import mock


class NumbaTimer(numba.core.event.Listener):
    seconds = depth = 0

    def on_start(self, event):
        self.seconds -= 0 if self.depth else time.process_time()
        self.depth += 1

    def on_end(self, event):
        self.depth -= 1
        self.seconds += 0 if self.depth else time.process_time()


def count_fit(data, rows, columns, search):
    """The fit takes its rows from the device, and leaves its labels there."""
    X = select_backend("cuda").to_device(
        GENERATORS[data](rows, columns, 16, 0)[0].astype(np.float32)
    )
    shadow.costs.clear()
    shadow.compiled.clear()
    with numba.core.event.install_listener("numba:compile", NumbaTimer()) as timer:
        SpectralClustering(search=search, random_state=0).fit(X)
    seconds = Counter(Numba=timer.seconds)
    for _, each in shadow.compiled:
        seconds[each.kind] += each.seconds
    return {
        **sum(shadow.costs.values(), Counter()),
        "compiled": [f"{each.kind} {each.name} at {line}" for line, each in shadow.compiled],
        "seconds": seconds,
        "by line": {line: dict(cost) for line, cost in shadow.costs.items() if +cost},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=GENERATORS)
    parser.add_argument("columns", type=int)
    parser.add_argument("rows", type=int, nargs="+", help="a fit at each size, in this order")
    parser.add_argument("--search", default="auto")
    parser.add_argument("--compile", action="store_true", help="really run NVRTC, and time it")
    options = parser.parse_args()
    mock.compiles = options.compile
    with emulate():
        fits = [count_fit(options.data, n, options.columns, options.search) for n in options.rows]
    print(json.dumps(fits))


if __name__ == "__main__":
    main()
