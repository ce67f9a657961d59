"""``python -m bench [SUITE] ...``. Each suite is a module here with ``main(argv)``."""

import importlib
import sys

SUITES = {
    "cpu": "the CPU targets beside their peers (the default)",
    "gpu": "the GPU targets beside cuML, FlashLib or a baseline",
    "counts": "what a GPU would compile, launch and issue, which needs no GPU",
    "quality": "ARI over a folder of labelled sets",
    "papers": "the three papers' experiments",
    "wide": "a sweep over methods, shapes and inputs, ranked by gap",
    "scaling": "time and memory against the number of rows",
    "distributed": "Dask workers",
}


def main(argv: list[str]) -> None:
    """Hand the arguments to a suite."""
    if argv[:1] in (["-h"], ["--help"]):
        print("usage: python -m bench [SUITE] [--help] ...\n")
        print("\n".join(f"  {name:<12} {about}" for name, about in SUITES.items()))
        return
    suite, *rest = argv if argv and not argv[0].startswith("-") else ["cpu", *argv]
    if suite not in SUITES:
        sys.exit(f"There is no suite {suite!r}. Choose from {', '.join(SUITES)}.")
    importlib.import_module(f"bench.{suite}").main(rest)


if __name__ == "__main__":
    main(sys.argv[1:])
