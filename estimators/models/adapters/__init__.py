"""Users' models as `Model`s. A framework is imported only when a model of its kind is made.

Each function tries the model at a few points and raises `InputError` if it cannot be used.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from gradnoise.datasets.errors import InputError

from ...backends import BACKENDS, missing
from ..model import Model
from .array_api import PortableDensity
from .density import Density
from .numpy import NumpyDensity
from .program_checks import checked_program
from .records import Constants, Rows
from .stan import StanDensity

Function = Callable[..., Any]


def from_jax(
    log_density: Function,
    d: int,
    *,
    rows: Rows | None = None,
    constants: Constants | None = None,
    name: str | None = None,
) -> Model:
    """`log_density` maps z of shape (d,) to a scalar, under `jax.jit`. With `rows` it is the log prior."""
    require("jax", "jax")
    from .jax import JaxDensity

    return JaxDensity(log_density, d, rows, name).checked(constants)


def from_torch(
    log_density: Function,
    d: int,
    *,
    rows: Rows | None = None,
    constants: Constants | None = None,
    name: str | None = None,
) -> Model:
    """`log_density` maps a tensor z of shape (d,) to a scalar tensor. With `rows` it is the log prior."""
    require("torch", "torch")
    from .torch import TorchDensity

    return TorchDensity(log_density, d, rows, name).checked(constants)


def from_numpy(
    log_density: Function,
    gradient: Function,
    d: int,
    *,
    hessian: Function | None = None,
    rows: Rows | None = None,
    constants: Constants | None = None,
    name: str | None = None,
) -> Model:
    """A log density of z (d,), its gradient (d,) and its Hessian (d, d). With `rows`, the prior's."""
    return NumpyDensity(log_density, gradient, hessian, d, rows, name).checked(constants)


def from_array_api(
    log_density: Function,
    d: int,
    data: Sequence[Any] = (),
    *,
    gradient: Function | None = None,
    hessian: Function | None = None,
    rows: Rows | None = None,
    constants: Constants | None = None,
    name: str | None = None,
) -> Model:
    """`log_density(z, *data)` is written against the array API, and is given the backend's own arrays.

    It runs on JAX, PyTorch and torch.compile, and on NumPy too if it has a `gradient(z, *data)`.
    """
    versions: dict[str, Density] = {}
    to_differentiate = replace(rows, gradient=None, hessian=None) if isinstance(rows, Rows) else rows
    if not missing("jax"):
        from .jax import JaxDensity

        versions["jax"] = JaxDensity(log_density, d, to_differentiate, name, data)
    if not missing("torch"):
        from .torch import TorchDensity

        versions["torch"] = TorchDensity(log_density, d, to_differentiate, name, data)
    if gradient is not None:
        versions["numpy"] = NumpyDensity(log_density, gradient, hessian, d, rows, name, data)
    if not versions:
        raise InputError(
            "Install the extra gradnoise[jax] or gradnoise[torch], or give a gradient for NumPy."
        )
    return PortableDensity(versions, BACKENDS if gradient else BACKENDS[1:]).checked(constants)


def from_pymc(
    model: Any, *, mode: str | None = None, constants: Constants | None = None, name: str | None = None
) -> Model:
    """The posterior of a `pymc.Model`, with PyMC's own transforms, names and `dims`.

    PyTensor compiles it in this `mode`: "c", "numba", "jax" or "pytorch". The default is PyMC's own.
    """
    require("pymc", "pymc")
    from .pymc import PymcDensity

    return PymcDensity(model, mode, name).checked(constants)


def from_stan(model: Any, *, constants: Constants | None = None, name: str | None = None) -> Model:
    """The posterior of a `bridgestan.StanModel`, on Stan's own unconstrained scale and with Stan's names."""
    require("bridgestan", "stan")
    return StanDensity(model, name).checked(constants)


def from_numpyro(
    model: Function,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    plate: str | None = None,
    params: Mapping[str, Any] | None = None,
    constants: Constants | None = None,
    name: str | None = None,
) -> Model:
    """The posterior of `model(*args, **kwargs)` over its latent sites, unconstrained and flattened in order.

    The observations in `plate` are rows that can be subsampled. By default that is the plate
    with a `subsample_size`, if there is one. A fit learns the model's `param` sites, as SVI does,
    except those that `params` pins to a value, by name and on the constrained scale.
    """
    require("numpyro", "peers")
    from .numpyro import NumpyroProgram

    return checked_program(NumpyroProgram(model, args, kwargs, plate, params, name), plate, constants)


def from_pyro(
    model: Function,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    plate: str | None = None,
    params: Mapping[str, Any] | None = None,
    constants: Constants | None = None,
    name: str | None = None,
) -> Model:
    """As `from_numpyro`, for a Pyro model."""
    require("pyro", "peers")
    from .pyro import PyroProgram

    return checked_program(PyroProgram(model, args, kwargs, plate, params, name), plate, constants)


def from_svi(
    svi: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
) -> Model:
    """NumPyro's or Pyro's `SVI` object, with its own guide and loss, to be given in place of data.

    `args` and `kwargs` are those of its steps. `params` are the values at which to measure, by name and
    constrained, as the library returns them. Without them, NumPyro's are the initial ones, and Pyro's are
    those in its store now.
    """
    homes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(svi).__mro__}
    if ("numpyro", "SVI") in homes:
        from .numpyro_svi import NumpyroSvi

        return NumpyroSvi(svi, args, kwargs, params, name)
    if ("pyro", "SVI") in homes:
        from .pyro_svi import PyroSvi

        return PyroSvi(svi, args, kwargs, params, name)
    raise InputError(
        f"from_svi needs NumPyro's or Pyro's SVI object, not a {type(svi).__name__}. "
        "For a model alone, use from_numpyro or from_pyro."
    )


def require(library: str, extra: str) -> None:
    if find_spec(library) is None:
        raise InputError(f"{library} is not installed. Install the extra gradnoise[{extra}].")
