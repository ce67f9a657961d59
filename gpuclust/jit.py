"""Compiling host loops with Numba, with a disk cache where one can be written."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """Numba's cache of compiled code, for which a full or unreadable disk only costs time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _compile(function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _OptionalCache(function)
    return dispatcher


def kernel(function: F) -> F:
    """Compile with IEEE arithmetic in the order written."""
    return _compile(function)


def fast_kernel(function: F) -> F:
    """Compile with sums that may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})
