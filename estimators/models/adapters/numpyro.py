"""An unmodified NumPyro model, through NumPyro's own potential energy."""

from typing import Any

import jax
import jax.numpy as jnp
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import potential_energy

from ...arrays import Array, Arrays
from ...backends import find_backend
from .jax import JaxDensity, traced
from .programs import Program, Structure


class NumpyroProgram(Program, JaxDensity):
    library = "NumPyro"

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

        def run() -> dict[str, Array]:
            model = handlers.substitute(handlers.seed(self.run, 0), substitute_fn=start)
            finite = {}
            for name, site in handlers.trace(model).get_trace().items():
                if site["type"] == "plate":
                    structure.plates[name] = site["args"][0], len(site["value"])
                elif site["type"] == "sample":
                    structure.axes[name] = {frame.name: frame.dim for frame in site["cond_indep_stack"]}
                    if site["is_observed"]:
                        finite[name] = jnp.isfinite(site["fn"].log_prob(site["value"])).all()
                    else:
                        structure.latent[name] = jnp.shape(biject_to(site["fn"].support).inv(site["value"]))
            return finite

        with find_backend("jax").context():
            for name, finite in traced(f"The model {self.name}", jax.jit(run)).items():
                if not finite:
                    raise self.not_finite_error(name)
        return structure

    def log_joint(self, values: Arrays, indices: Array | None) -> tuple[Array, Arrays]:
        def run() -> tuple[Array, Arrays]:
            model = handlers.seed(self.run, 0)
            if indices is not None:
                model = handlers.substitute(model, {self.plate: indices})
            recorder = handlers.trace(model)
            without_rows = handlers.block(recorder, hide_fn=lambda site: site.get("name") in self.row_axes)
            prior = -potential_energy(without_rows, (), {}, values)
            return prior, {name: _log_prob(recorder.trace[name]) for name in self.row_axes}

        return traced(f"The model {self.name}", run)


def _log_prob(site: Any) -> Array:
    log_prob = site["fn"].log_prob(site["value"])
    return log_prob if site["scale"] is None else site["scale"] * log_prob
