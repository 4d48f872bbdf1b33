"""An unmodified NumPyro model. Each latent site is given its value as it is reached, so supports may vary."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.interpreters.partial_eval import dce_jaxpr
from numpyro import handlers
from numpyro.distributions import ExpandedDistribution, MaskedDistribution
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import log_density

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays
from ...backends import find_backend
from ...backends.backend import Backend
from ...backends.jax_lapack import has_large_lapack_batch
from ..faults.finding import Fault
from ..faults.records import Examiner
from ..user_errors import UserCodeFailed
from .failed_run import FailedRun
from .jax import JaxDensity, traced
from .jax_examiner import JaxExaminer
from .numpyro_control_flow import IntoControlFlow, Plates, reordered
from .numpyro_parameters import NumpyroParamSites
from .programs import Program, Run
from .structure import Structure


class NumpyroProgram(Program, JaxDensity):
    library = "NumPyro"
    why_particles_are_in_turn = (
        "It takes the particles in turn, since batched factorisations can deadlock JAX."
    )
    param_sites: NumpyroParamSites

    def __init__(
        self,
        model: Callable[..., Any],
        args: Any,
        kwargs: Any,
        plate: str | None,
        params: Any,
        name: str | None,
    ) -> None:
        self.param_sites = NumpyroParamSites(params)
        super().__init__(model, args, kwargs, plate, name)

    def _seeded(self, plates: Plates, parameters: Array | None = None, seed: Any = 0) -> Callable[[], Any]:
        model = handlers.substitute(self.run, self.param_sites.values(parameters))
        return handlers.seed(IntoControlFlow(model, plates), seed)

    def read_structure(self) -> Structure:
        structure, given = Structure(self.library, self.name), set()

        def start(site: Any) -> Array | None:
            if site["type"] == "param":
                return self.param_sites.first_value(site)
            if site["type"] != "sample" or site["value"] is not None:
                return None
            support = site["fn"].support
            if support.is_discrete:
                raise structure.discrete_site_error(site["name"])
            try:
                biject_to(support)
            except NotImplementedError:
                raise structure.no_bijection_error(site["name"], support) from None
            given.add(site["name"])
            return init_to_feasible(site)

        def run() -> tuple[Arrays, Arrays, Any]:
            plates = Plates(sizes=structure.plates, fixed=structure.fixed_rows)
            model = handlers.substitute(self._seeded(plates), substitute_fn=start)
            finite, counted, params = {}, {}, OrderedDict()
            for name, site in handlers.trace(model).get_trace().items():
                if site["type"] == "param" and site["value"] is not None:
                    params[name] = site["value"], site["kwargs"].get("constraint")
                structure.has_deterministic_sites |= _is_derived(site)
                if site["type"] != "sample":
                    continue
                structure.axes[name] = {frame.name: frame.dim for frame in site["cond_indep_stack"]}
                fn, value = site["fn"], site["value"]
                if site["is_observed"]:
                    shape = np.broadcast_shapes(
                        fn.batch_shape, jnp.shape(site["scale"] is None or site["scale"])
                    )
                    axes = structure.axes[name].values()
                    structure.check_observations(
                        name, jnp.shape(value), shape + fn.event_shape, fn.event_shape, axes
                    )
                    finite[name] = jnp.isfinite(fn.log_prob(value)).all()
                    counted[name] = reordered(site, _mask(fn))
                elif name in given:
                    structure.latent[name] = jnp.shape(biject_to(fn.support).inv(value))
                    structure.batch_axes[name] = jnp.ndim(value) - fn.event_dim
                else:
                    raise self._substituted_error(name)
            return finite, counted, params

        with find_backend("jax").context():
            try:
                finite, counted, params = traced(f"The model {self.name}", jax.jit(run))
            except UserCodeFailed as error:  # NumPyro checks whatever is not being traced, such as data
                structure.invalid = error
                with numpyro.validation_enabled(False):
                    finite, counted, params = traced(f"The model {self.name}", jax.jit(run))
            self.param_sites.record(params)
            structure.counted = {name: np.asarray(mask) for name, mask in counted.items()}
            structure.fails_at_zero = not all(finite.values())
        return structure

    def _substituted_error(self, site: str) -> InputError:
        return InputError(
            f"The site {site!r} of {self.name} is given a value by a handler such as substitute, but is not "
            "observed, so NumPyro's SVI would ignore that value and infer the site. To fix it at the value, "
            "use handlers.condition. To infer it, remove the handler."
        )

    def check_is_deterministic(self) -> None:
        """Every run here has the same key, so the test is whether the traced density uses its key at all."""

        def density(key: Array, values: Arrays) -> Array:
            rows = self.first_rows(jnp.asarray)
            return sum(x.sum() for x in self.log_joint(values, rows, None, key).densities.values())

        with find_backend("jax").context():
            values = {site: jax.ShapeDtypeStruct(shape, float) for site, shape in self.shapes.items()}
            program = jax.make_jaxpr(density)(jax.random.key(0), values).jaxpr
        if dce_jaxpr(program, [True])[1][0]:
            raise InputError(
                f"{self.name} draws random numbers of its own, through numpyro.prng_key(), as dropout does. "
                "SVI would draw them afresh at every step, so the model has no one density to measure. Turn "
                "that randomness off, or make it a latent site that is continuous."
            )

    def takes_particles_together(self, particles: int) -> bool:
        """Not if that would make a large batch of matrix factorisations, which can deadlock in JAX."""
        backend = find_backend("jax")

        def total(z: Array) -> Array:
            return jax.vmap(partial(self.batch_log_density, backend.xp))(z).sum()

        with backend.context():
            return not has_large_lapack_batch(
                jax.grad(total), jax.ShapeDtypeStruct((particles, self.d), float)
            )

    def svi_refusal(self) -> str | None:
        if self.takes_particles_together(1):
            return None
        return "The model factorises many matrices at once, which can deadlock JAX outside gradnoise."

    def precisions_to_try(self, dtype: str) -> list[str]:
        """A scan whose carry starts from data in float32 cannot run in float64."""
        return [*dict.fromkeys([dtype, "float32"])]

    @contextmanager
    def library_state_restored(self, as_new_process: bool) -> Iterator[None]:
        before = jax.config.jax_enable_x64
        jax.config.update("jax_enable_x64", before and not as_new_process)
        try:
            yield
        finally:
            jax.config.update("jax_enable_x64", before)

    def guided_log_densities(
        self, script: dict[str, Any], finish_script: Callable[[], None], points: np.ndarray
    ) -> np.ndarray:
        """Compiling the whole script once takes a third of the time that running it op by op does."""

        def run(points: Array) -> Array:
            finish_script()
            return jax.lax.map(partial(self._guided_log_density, script), points)

        # NumPyro checks a distribution's arguments only when it is not being compiled.
        start = handlers.substitute(handlers.seed(script["model"], 0), substitute_fn=init_to_feasible)
        start(*script["args"], **script["kwargs"])
        return np.asarray(jax.jit(run)(points), float)

    def _guided_log_density(self, script: dict[str, Any], z: Array) -> Array:
        guide, args, kwargs = script["guide"], script["args"], script["kwargs"]
        model, guide_run = (
            handlers.seed(IntoControlFlow(each, Plates(self.plate, self.first_rows(jnp.asarray))), 0)
            for each in (script["model"], guide)
        )
        latent = f"_{guide.prefix}_latent"
        places, drawn = guide._unpack_latent(jnp.arange(guide.latent_dim)), jnp.zeros(guide.latent_dim)
        for site, value in self.unpack(find_backend("jax").xp, z).items():
            drawn = drawn.at[places[site]].set(value)
        trace = handlers.trace(handlers.substitute(guide_run, {latent: drawn}))
        sites = trace.get_trace(*args, **kwargs)
        jacobians = [site for name, site in sites.items() if site["type"] == "sample" and name != latent]
        log_p = log_density(handlers.replay(model, sites), args, kwargs, {})[0]
        return log_p - sum(site_log_prob(site).sum() for site in jacobians)

    def log_joint(
        self, values: Arrays, indices: Array | None, parameters: Array | None, seed: Any = 0
    ) -> Run:
        """The Jacobian belongs to the guide, so no `scale` or `mask` of the model's applies to it."""

        def run() -> Run:
            model = self._seeded(Plates(self.plate, indices), parameters, seed)
            model = handlers.substitute(model, substitute_fn=partial(_constrained, values))
            trace = handlers.trace(model).get_trace()
            densities = {
                name: site_log_prob(site) for name, site in trace.items() if site["type"] == "sample"
            }
            jacobian = sum(_log_jacobian(free, trace[name]) for name, free in values.items())
            constrained = {name: reordered(trace[name], trace[name]["value"]) for name in values}
            messages = with_values(trace.values())
            derived = {x["name"]: jnp.asarray(x["value"]) for x in messages if _is_derived(x)}
            return Run(densities, jacobian, constrained, messages, derived)

        return traced(f"The model {self.name}", run)

    def fault_at(self, z: np.ndarray) -> Fault:
        with numpyro.validation_enabled(False):
            return super().fault_at(z)

    def examiner(self, backend: Backend, arrays: Arrays, z: np.ndarray) -> Examiner:
        run, point = FailedRun(self, backend, arrays, z), backend.put(z)
        return JaxExaminer(run.sites(point), run.log_probs, point)

    def free_values(self, constrained: Arrays, indices: Array | None) -> Arrays:
        model = handlers.substitute(self._seeded(Plates(self.plate, indices)), constrained)
        with numpyro.validation_enabled(False):
            trace = handlers.trace(model).get_trace()
        sites = {name: trace[name] for name in constrained}
        return {name: reordered(x, biject_to(x["fn"].support).inv(x["value"])) for name, x in sites.items()}

    def library_log_density(self, constrained: Arrays, indices: Array | None) -> Array:
        model = self._seeded(Plates(self.plate, indices))
        return traced(f"The model {self.name}", log_density, model, (), {}, constrained)[0]


def with_values(messages: Iterable[Any]) -> list[Any]:
    """Keep the messages of sites, and leave out those of plates and the like."""
    return [message for message in messages if message["type"] in ("sample", "param", "deterministic")]


def _is_derived(site: Any) -> bool:
    return site["type"] == "deterministic" and isinstance(site["value"], jax.Array | np.ndarray | float | int)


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


def site_log_prob(site: Any) -> Array:
    log_prob = site["fn"].log_prob(site["value"])
    return log_prob if site["scale"] is None else site["scale"] * log_prob


def _mask(distribution: Any) -> Array:
    """Which entries of an observed site count."""
    if isinstance(distribution, MaskedDistribution):
        return jnp.logical_and(distribution._mask, _mask(distribution.base_dist))
    return _mask(distribution.base_dist) if isinstance(distribution, ExpandedDistribution) else True
