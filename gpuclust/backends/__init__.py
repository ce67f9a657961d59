"""Choosing the device on which a call runs."""

import importlib.util
import os
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import Any, cast

from gpuclust.backends.base import Backend

DEVICES = ("auto", "cuda", "cpu")

CUDA_FROM_ROWS = 20_000
CUDA_FROM_WORK = 2e9
"""``"auto"`` takes the GPU from this many rows, or this many rows x rows x columns."""

_INSTALL = (
    'In a checkout of gpuclust, run: pip install ".[cuda13]" (driver 580 or later) or ".[cuda12]".'
)
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", r"C:\Windows\System32\nvcuda.dll")
_LEAST_CAPABILITY = 75  # the kernels use ldmatrix and mma
_DLPACK_CUDA = (2, 13)  # kDLCUDA, kDLCUDAManaged


class DeviceError(RuntimeError):
    """The GPU was asked for and cannot be used."""


def is_device_array(array: Any) -> bool:
    """Whether an array, a sparse matrix or a frame lives on a GPU."""
    if type(array).__module__.split(".")[0] in ("cudf", "cupyx"):
        return True
    if hasattr(type(array), "__dlpack_device__"):
        return int(array.__dlpack_device__()[0]) in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def _load(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"gpuclust.backends.{name}"))


def _provide_kernel_cache() -> None:
    """CuPy fails where it cannot write its cache. Have it keep the kernels in memory there."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if next(folder.iterdir(), None) is None:  # a cache that was filled beforehand may serve
            tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        # CuPy's import wants the folder to exist, even if it is never used.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.path.dirname(__file__))


def _load_cuda() -> Backend:
    if "cupy" not in sys.modules and importlib.util.find_spec("cupy"):
        _provide_kernel_cache()
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise DeviceError(f"CUDA needs CuPy, which did not import ({error}). {_INSTALL}") from error
    try:
        found = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(
            f"CUDA needs an NVIDIA GPU and its driver, and CuPy found none that works ({error}). "
            f'Check nvidia-smi, or use device="cpu". CuPy must match the driver. {_INSTALL}'
        ) from error
    if not found:
        raise DeviceError('CUDA needs an NVIDIA GPU, and none is visible. Use device="cpu".')
    if (capability := int(cupy.cuda.Device().compute_capability)) < _LEAST_CAPABILITY:
        raise DeviceError(
            f"CUDA needs compute capability {_LEAST_CAPABILITY / 10} (T4, RTX 20) or later, and "
            f'this GPU has {capability / 10}. Use device="cpu".'
        )
    return _load("cuda")


@cache
def _warn_once(reason: str) -> None:
    warnings.warn(f"A GPU is present, but gpuclust runs on the CPU. {reason}", stacklevel=2)


def select_backend(device: str, shape: tuple[int, ...] | None = None) -> Backend:
    """The backend for ``device``. Given a ``shape``, "auto" keeps small jobs on the CPU."""
    if not isinstance(device, str) or device not in DEVICES:
        raise ValueError(f"device must be one of {DEVICES}, got {device!r}.")
    if device == "cuda":
        return _load_cuda()
    small = shape is not None and (
        shape[0] < CUDA_FROM_ROWS and shape[0] ** 2 * shape[1] < CUDA_FROM_WORK
    )
    if device == "auto" and not small:
        try:
            return _load_cuda()
        except DeviceError as error:
            hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
            if not hidden and any(map(os.path.exists, _DRIVER_FILES)):
                _warn_once(str(error))
    return _load("cpu")
