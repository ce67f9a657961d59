"""Checks of one parameter's value, whose errors name it."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of several strings."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_integer(name: str, value: Any, least: int = 1, also: Collection[Any] = ()) -> None:
    """Require a whole number of at least ``least``, or a string or None listed in ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        others = "".join(f" or {other!r}" for other in also)
        raise ValueError(f"{name} must be an integer of at least {least}{others}; got {value!r}.")


def check_real(name: str, value: Any, *, zero: bool = False, also: Collection[Any] = ()) -> None:
    """Require a finite positive number (or ``zero``), or a string or None listed in ``also``."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and np.isfinite(value) and (value > 0 or (zero and value == 0))):
        others = "".join(f" or {other!r}" for other in also)
        bound = "of at least 0" if zero else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}{others}; got {value!r}.")
