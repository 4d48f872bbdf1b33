"""An unmodified NumPyro model. Each latent site is given its value as it is reached, so supports may vary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import ExpandedDistribution, MaskedDistribution
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import log_density

from ...arrays import Array, Arrays
from ...backends import find_backend
from .jax import JaxDensity, traced
from .numpyro_control_flow import IntoControlFlow, Plates, reordered
from .programs import Program, Run, Structure


class NumpyroProgram(Program, JaxDensity):
    library = "NumPyro"

    def _seeded(self, plates: Plates) -> Callable[[], Any]:
        return handlers.seed(IntoControlFlow(self.run, plates), 0)

    def read_structure(self) -> Structure:
        structure = Structure()

        def start(site: Any) -> Array | None:
            if site["type"] != "sample" or site["value"] is not None:
                return None
            support = site["fn"].support
            if support.is_discrete:
                raise self.discrete_site_error(site["name"])
            try:
                biject_to(support)
            except NotImplementedError:
                raise self.no_bijection_error(site["name"], support) from None
            return init_to_feasible(site)

        def run() -> tuple[Arrays, Arrays]:
            model = handlers.substitute(self._seeded(Plates(sizes=structure.plates)), substitute_fn=start)
            finite, counted = {}, {}
            for name, site in handlers.trace(model).get_trace().items():
                if site["type"] == "param":
                    structure.parameters.append(name)
                elif site["type"] == "sample":
                    structure.axes[name] = {frame.name: frame.dim for frame in site["cond_indep_stack"]}
                    if site["is_observed"]:
                        finite[name] = jnp.isfinite(site["fn"].log_prob(site["value"])).all()
                        counted[name] = reordered(site, _mask(site["fn"]))
                    else:
                        structure.latent[name] = jnp.shape(biject_to(site["fn"].support).inv(site["value"]))
                        structure.batch_axes[name] = jnp.ndim(site["value"]) - site["fn"].event_dim
            return finite, counted

        with find_backend("jax").context():
            finite, counted = traced(f"The model {self.name}", jax.jit(run))
            structure.counted = {name: np.asarray(mask) for name, mask in counted.items()}
            for name in finite:
                if not finite[name]:
                    raise self.not_finite_error(name)
        return structure

    def log_joint(self, values: Arrays, indices: Array | None) -> Run:
        """The Jacobian belongs to the guide, so no `scale` or `mask` of the model's applies to it."""

        def run() -> Run:
            model = self._seeded(Plates(self.plate, indices))
            model = handlers.substitute(model, substitute_fn=partial(_constrained, values))
            trace = handlers.trace(model).get_trace()
            densities = {name: _log_prob(site) for name, site in trace.items() if site["type"] == "sample"}
            jacobian = sum(_log_jacobian(free, trace[name]) for name, free in values.items())
            constrained = {name: reordered(trace[name], trace[name]["value"]) for name in values}
            return Run(densities, jacobian, constrained)

        return traced(f"The model {self.name}", run)

    def library_log_density(self, constrained: Arrays, indices: Array | None) -> Array:
        model = self._seeded(Plates(self.plate, indices))
        return traced(f"The model {self.name}", log_density, model, (), {}, constrained)[0]


def _constrained(values: Arrays, site: Any) -> Array | None:
    """Inside a scan, a site is met once for each step, and then once more with all its values."""
    if site["type"] != "sample" or site["name"] not in values or site["value"] is not None:
        return None
    free, step = values[site["name"]], site["infer"].get("_scan_current_index")
    transform = biject_to(site["fn"].support)
    if step is not None:
        free = free[step].reshape(transform.inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"])))
    return transform(free)


def _log_jacobian(free: Array, site: Any) -> Array:
    return biject_to(site["fn"].support).log_abs_det_jacobian(reordered(site, free), site["value"]).sum()


def _log_prob(site: Any) -> Array:
    log_prob = site["fn"].log_prob(site["value"])
    return log_prob if site["scale"] is None else site["scale"] * log_prob


def _mask(distribution: Any) -> Array:
    """Which entries of an observed site count."""
    if isinstance(distribution, MaskedDistribution):
        return jnp.logical_and(distribution._mask, _mask(distribution.base_dist))
    return _mask(distribution.base_dist) if isinstance(distribution, ExpandedDistribution) else True
