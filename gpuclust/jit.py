"""Compiling host loops with Numba, with a disk cache where one can be written."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

# A helper is compiled once for each set of argument types, so give it no literal numbers if it is
# large. Python cannot call it, which spares compiling two wrappers.
_HELPER = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class _OptionalCache(FunctionCache):
    """Numba's cache of compiled code, for which a full or unreadable disk only costs time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes so many objects that collecting would walk the whole heap again and again."""
    if not gc.isenabled():  # another thread may have paused it, and be about to resume it
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _compile[F: Callable[..., Any]](function: F, **options: Any) -> F:
    if numba.config.DISABLE_JIT:  # as under coverage tools, where importing must still work
        return function
    options["no_cfunc_wrapper"] = True  # no kernel is passed to another as a value
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher.compile = _without_collection()(dispatcher.compile)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with IEEE arithmetic in the order written."""
    return _compile(function)


def fast_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with sums that may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile into the kernels that call it. It allocates nothing, so it counts no references."""
    return numba.njit(forceinline=True, **_HELPER)(function)


def helper[F: Callable[..., Any]](function: F) -> F:
    """As `inline`, but LLVM decides whether to copy the body into its callers."""
    return numba.njit(**_HELPER)(function)
