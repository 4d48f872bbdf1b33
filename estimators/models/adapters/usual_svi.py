"""A NumPyro or Pyro model, trained as its library's users would: an autoguide, the plain ELBO and Adam."""

from functools import partial
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from ...backends import find_backend
from ...variational.families import Family
from ..user_errors import UserCodeFailed
from .programs import Program
from .svi import Svi

STEP_SIZE = 1e-4  # A step costs the same at any size, and at this one q stays where it is known to be finite.


def usual_svi(program: Program, family: Family, particles: int, dtype: str, traced: bool = False) -> Svi:
    """Make the SVI in this dtype or, if the model's data do not allow that, in the other one.

    With `traced`, Pyro's loss is its `JitTrace_ELBO`. NumPyro's steps are always compiled.
    """
    make = _in_numpyro if program.library == "NumPyro" else partial(_in_pyro, traced=traced)
    together = particles == 1 or program.takes_particles_together(particles)
    with program.library_state_restored(as_new_process=True):
        try:
            return make(program, family, particles, together, dtype)
        except UserCodeFailed:
            return make(program, family, particles, together, "float32" if dtype == "float64" else "float64")


def _guide(guides: Any, model: Any, start: Any, family: Family) -> Any:
    return getattr(guides, str(family.guide))(
        model, init_loc_fn=start, init_scale=0.1, **family.guide_options
    )


def _in_numpyro(program: Program, family: Family, particles: int, together: bool, dtype: str) -> Svi:
    from numpyro import infer, optim
    from numpyro.infer import autoguide

    from .numpyro_svi import NumpyroSvi

    guide = _guide(autoguide, program.function, infer.init_to_feasible, family)
    loss = infer.Trace_ELBO(particles, vectorize_particles=together)
    svi = infer.SVI(program.function, guide, optim.Adam(STEP_SIZE), loss)
    with find_backend("jax", dtype).context():
        return NumpyroSvi(svi, program.args, program.kwargs, None, program.name)


def _in_pyro(
    program: Program, family: Family, particles: int, together: bool, dtype: str, traced: bool
) -> Svi:
    import torch
    from pyro import infer, optim
    from pyro.infer import autoguide

    from .pyro_svi import PyroSvi

    def cast(x: Any) -> Any:
        return x.to(getattr(torch, dtype)) if torch.is_tensor(x) and x.is_floating_point() else x

    torch.set_default_dtype(getattr(torch, dtype))
    # The tracer takes only tensors as arguments, so the model is given all of its own beforehand.
    keywords = {name: cast(x) for name, x in program.kwargs.items()}
    model = partial(program.function, *map(cast, program.args), **keywords)

    def made(kind: Any) -> Svi:
        loss = kind(particles, vectorize_particles=together and particles > 1, ignore_jit_warnings=True)
        svi = infer.SVI(model, guide, optim.Adam({"lr": STEP_SIZE}), loss)
        return PyroSvi(svi, (), None, None, program.name)

    guide = _guide(autoguide, model, autoguide.init_to_feasible, family)
    plain = made(infer.Trace_ELBO)
    if not traced:
        return plain
    compiled = made(infer.JitTrace_ELBO)
    _check_trace(plain, compiled)
    return compiled


def _check_trace(plain: Svi, compiled: Svi) -> None:
    """A trace keeps the branches that its first run took, so it is tried on other noise afterwards."""
    seeds = np.arange(4)
    with plain.context():
        right = plain.gradients(seeds)
    with compiled.context():
        compiled.gradients(seeds[:1] + len(seeds))
        found = compiled.gradients(seeds)
    if not np.allclose(found, right, 1e-3, 1e-4 * np.abs(right).max()):
        raise InputError(
            "With JitTrace_ELBO it has another gradient than with Trace_ELBO, on the same noise."
        )
