"""The current GPU: moving arrays, and what it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import cupyx.scipy.sparse
import numpy as np
import scipy.sparse

from gpuclust.backends.base import Array
from gpuclust.backends.cpu import pool
from gpuclust.backends.cuda.memory import explaining_shortage, pooled

_DLPACK_HOST = (1, 3)  # kDLCPU and kDLCUDAHost
_STAGED_BYTES = 1 << 20


@contextmanager
def session(n_jobs: int | None = None) -> Iterator[None]:
    """Scope of one call by a user: sets threads, and names the cause when memory runs out."""
    with pooled(), explaining_shortage(), pool.session(n_jobs), cupyx.errstate(linalg="raise"):
        yield


def _upload(array: np.ndarray) -> Array:
    """``cupy.asarray`` does not wait, but keeps a pinned copy of up to twice the array's size."""
    if array.nbytes <= _STAGED_BYTES:
        return cupy.asarray(array, order="C")
    out = cupy.empty(array.shape, array.dtype.newbyteorder("="))
    out.set(np.ascontiguousarray(array, out.dtype))
    return out


def to_device(array: Any) -> Array:
    """A host array, SciPy CSR matrix or foreign device array as CuPy's own, C-contiguous."""
    if cupyx.scipy.sparse.issparse(array):
        return cupyx.scipy.sparse.csr_matrix(array)
    if scipy.sparse.issparse(array):
        host = array.tocsr()
        parts = tuple(map(_upload, (host.data[: host.nnz], host.indices[: host.nnz], host.indptr)))
        return cupyx.scipy.sparse.csr_matrix(parts, shape=host.shape)
    if not isinstance(array, cupy.ndarray):
        # DLPack orders the owner's stream before ours; PyTorch's array interface names no stream.
        if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] not in _DLPACK_HOST:
            array = cupy.from_dlpack(array)
        elif not hasattr(array, "__cuda_array_interface__"):
            return _upload(np.asarray(array))
    return cupy.asarray(array, order="C")


def to_host(array: Array) -> Any:
    """A CuPy array or CSR matrix as NumPy's or SciPy's."""
    return array.get() if cupyx.scipy.sparse.issparse(array) else cupy.asnumpy(array)


def synchronize() -> None:
    """Wait for queued work, so that a clock can be read."""
    cupy.cuda.get_current_stream().synchronize()


def compute_capability() -> int:
    """Ten times the major version plus the minor one: 90 for an H100."""
    return int(cupy.cuda.Device().compute_capability)


def describe() -> dict[str, str]:
    """The GPU's name and the versions that a bug report needs."""
    runtime = cupy.cuda.runtime

    def dotted(version: int) -> str:
        return f"{version // 1000}.{version % 1000 // 10}"

    return {
        "name": runtime.getDeviceProperties(runtime.getDevice())["name"].decode(),
        "compute capability": f"{compute_capability() / 10:.1f}",
        "memory": f"{runtime.memGetInfo()[1] / 1e9:.1f} GB",
        "CUDA driver": dotted(runtime.driverGetVersion()),
        "CUDA runtime": dotted(runtime.runtimeGetVersion()),
        "CuPy": cupy.__version__,
    }
