"""Samples that need no random numbers."""

import math

from gpuclust.backends.base import Array, Backend


def spread_sample(backend: Backend, n: int, size: int) -> Array:
    """Up to ``size`` different numbers below n, int32; every prefix of them is spread evenly."""
    stride = round(n * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, n) != 1:
        stride += 1
    return backend.strided_range(min(size, n), stride, n)
