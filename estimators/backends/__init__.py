"""A backend is a runtime for gradients. A framework is imported only when its backend is asked for."""

import os
import shutil
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from gradnoise.datasets.errors import InputError, option, unknown_name

from .backend import Backend

BACKENDS = ("numpy", "jax", "torch")
DTYPES = ("float64", "float32", "tf32")
DEVICES = ("cpu", "cuda")
# By default JAX takes three quarters of a GPU's memory at once, so a second process could not start.
NO_PREALLOCATION = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
USUAL_COMPILER = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")  # the one that PyTorch seeks
_CLASSES = {
    "numpy": "NumpyBackend",
    "jax": "JaxBackend",
    "torch": "TorchBackend",
    "torch-compile": "CompiledTorchBackend",
}


def framework(backend: str) -> str:
    """Name the library behind a backend's name."""
    if backend not in _CLASSES:
        raise unknown_name("backend", backend, ["auto", *_CLASSES])
    return backend.partition("-")[0]


def missing(backend: str) -> str | None:
    """Say why the backend cannot run here, or return None if it can."""
    library = framework(backend)
    if find_spec(library) is None:
        return f"{library} is not installed. Install the extra gradnoise[{library}]."
    if backend == "torch-compile" and not shutil.which(compiler := os.environ.get("CXX", USUAL_COMPILER)):
        return f"torch.compile needs a C++ compiler. Install {compiler}, or name another in the variable CXX."
    return None


@cache
def find_backend(name: str, dtype: str = "float64", device: str = "cpu") -> Backend:
    if dtype not in DTYPES:
        raise unknown_name("dtype", dtype, DTYPES)
    if device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    if dtype == "tf32" and device != "cuda":
        raise InputError(
            f"tf32 is float32 with a GPU's reduced-precision products. It needs {option('device', 'cuda')}."
        )
    if reason := missing(name):
        raise InputError(reason)
    return getattr(import_module(f".{framework(name)}", __name__), _CLASSES[name])(dtype, device)
