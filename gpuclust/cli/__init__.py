"""The ``gpuclust`` command."""

import argparse
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpuclust.cli.arguments import parse_arguments

__all__ = ["main"]


def _complain(kind: str, message: object) -> None:
    print(f"gpuclust: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make each signal to stop a KeyboardInterrupt, whatever a library turns that into."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if sys.exception() is None or len(received) == 1:  # a repeat must not cut the clean-up
            raise KeyboardInterrupt

    names = ("SIGINT", "SIGTERM", "SIGHUP")
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if is_main and hasattr(signal, name)]
    # nohup, and a shell's background jobs, start with a signal ignored.
    before = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    except Exception:
        if received:
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _run(arguments: argparse.Namespace) -> None:
    import duckdb

    from gpuclust.cli.check import check
    from gpuclust.cli.cluster import cluster
    from gpuclust.cli.predict import predict
    from gpuclust.cli.sql import describe_failure

    try:
        {"check": check, "cluster": cluster, "predict": predict}[arguments.command](arguments)
    except duckdb.Error as error:
        raise ValueError(describe_failure(error)) from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments; by default those of the process.

    Returns
    -------
    int
        The exit status: 0, 1 after an error, or 130 after Ctrl-C or SIGTERM. Bad arguments exit
        with 2.

    Examples
    --------
    >>> main(["check", "--device", "cpu"])  # doctest: +ELLIPSIS
    Device...
    0
    """
    arguments = parse_arguments(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
        try:
            with _interruptible():
                _run(arguments)
        except KeyboardInterrupt:
            _complain("error", "Interrupted.")
            return 130
        except (ImportError, MemoryError, OSError, RuntimeError, ValueError) as error:
            _complain("error", str(error) or type(error).__name__)
            return 1
    return 0
