"""An unmodified Pyro model. Each latent site is given its value as it is reached, so supports may vary."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyro
import torch
from pyro.distributions import MaskedDistribution
from pyro.distributions.util import scale_and_mask
from pyro.infer import Trace_ELBO
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import prune_subsample_sites, site_is_subsample
from pyro.util import get_rng_state, set_rng_state
from torch.distributions import biject_to

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays, Ops
from ...backends import find_backend
from ...backends.backend import Backend
from ..faults.records import Examiner
from ..user_errors import UserCodeFailed, guarded
from .failed_run import FailedRun
from .programs import Program, Run
from .pyro_parameters import PyroParamSites
from .structure import Structure
from .torch import CastTensors, TorchDensity, default_dtype, kept_statistics
from .torch_examiner import TorchExaminer

_PARTICLES = 13  # unlikely to be the length of any other axis


class PyroProgram(Program, TorchDensity):
    library = "Pyro"
    why_particles_are_in_turn = (
        "The model does not broadcast over particles, so they are few, and taken in turn."
    )
    most_particles_in_turn = 4
    param_sites: PyroParamSites

    def __init__(
        self,
        model: Callable[..., Any],
        args: Any,
        kwargs: Any,
        plate: str | None,
        params: Any,
        name: str | None,
    ) -> None:
        self.param_sites = PyroParamSites(params)
        super().__init__(model, args, kwargs, plate, name)

    def with_parameters(self, values: np.ndarray) -> Self:
        other = super().with_parameters(values)
        other.native = set()  # the initial values may have had another dtype
        return other

    @contextmanager
    def unvalidated(self) -> Iterator[None]:
        with super().unvalidated(), pyro.validation_enabled(False):
            yield

    def _run_alone(self, parameters: Array | None = None) -> None:
        with self.param_sites.in_place_of_the_store(parameters):
            guarded(f"The model {self.name}", self.run)

    def read_structure(self) -> Structure:
        def read() -> Structure:
            cast = CastTensors(torch.float64, torch.device("cpu"))
            reader = _StructureReader(self)
            with torch.random.fork_rng(devices=[]), default_dtype(torch.float64), cast, reader:
                self._run_alone()
            return reader.structure

        try:
            return read()
        except UserCodeFailed as error:  # Pyro checks every argument and observation
            with self.unvalidated():
                return replace(read(), invalid=error)

    def log_joint(self, values: Arrays, indices: Array | None, parameters: Array | None) -> Run:
        scorer = _Scorer(self, values)
        with _Rows(self.plate, indices), scorer:
            self._run_alone(parameters)
        derived = {x["name"]: x["value"] for x in scorer.messages if x["infer"].get("_deterministic")}
        derived = {name: value for name, value in derived.items() if torch.is_tensor(value)}
        return Run(scorer.densities, scorer.jacobian, scorer.constrained, scorer.messages, derived)

    def examiner(self, backend: Backend, arrays: Arrays, z: np.ndarray) -> Examiner:
        run, point = FailedRun(self, backend, arrays, z), backend.put(z.copy()).requires_grad_()
        with self._examining():
            return TorchExaminer(lambda: run.sites(point), [point])

    def library_log_density(self, constrained: Arrays, indices: Array | None, elbo: Any = None) -> Array:
        run = partial(self._run_alone, self.parameters_on(find_backend("torch").xp))
        model = pyro.condition(_Rows(self.plate, indices)(run), constrained)
        with warnings.catch_warnings(action="ignore"):  # of a NaN at a trial point
            return -torch.as_tensor((elbo or Trace_ELBO()).loss(model, lambda: None))

    def free_values(self, constrained: Arrays, indices: Array | None) -> Arrays:
        model = pyro.condition(_Rows(self.plate, indices)(self._run_alone), constrained)
        sites = pyro.poutine.trace(model).get_trace().nodes
        return {name: biject_to(sites[name]["fn"].support).inv(x) for name, x in constrained.items()}

    def precisions_to_try(self, dtype: str) -> list[str]:
        """PyTorch does not mix precisions, so a script must have that of the model's data."""
        return ["float32", "float64"]

    @contextmanager
    def library_state_restored(self, as_new_process: bool) -> Iterator[None]:
        random_state, dtype = get_rng_state(), torch.float32 if as_new_process else torch.get_default_dtype()
        stored = None if as_new_process else pyro.get_param_store().get_state()
        try:
            with pyro.get_param_store().scope(stored), default_dtype(dtype), kept_statistics():
                yield
        finally:
            set_rng_state(random_state)

    def guided_log_densities(
        self, script: dict[str, Any], finish_script: Callable[[], None], points: np.ndarray
    ) -> np.ndarray:
        finish_script()
        return np.array([self._guided_log_density(script, z) for z in points])

    def _guided_log_density(self, script: dict[str, Any], z: np.ndarray) -> float:
        guide, args, kwargs = script["guide"], script["args"], script["kwargs"]
        latent = f"_{guide._pyro_name}_latent"
        values = self.unpack(find_backend("torch").xp, guide.loc.new_tensor(z)).values()
        at_z = pyro.condition(guide, {latent: torch.cat([value.reshape(-1) for value in values])})
        with _Rows(self.plate, self.first_rows(torch.as_tensor)), torch.no_grad(), self.unvalidated():
            drawn = pyro.poutine.trace(at_z).get_trace(*args, **kwargs)
            run = pyro.poutine.trace(pyro.poutine.replay(script["model"], drawn)).get_trace(*args, **kwargs)
            jacobians = prune_subsample_sites(drawn).log_prob_sum(lambda name, site: name != latent)
            return float(prune_subsample_sites(run).log_prob_sum() - jacobians)

    def takes_particles_together(self, particles: int) -> bool:
        """`vectorize_particles` needs a model that broadcasts. One that does not may be wrong in silence."""
        depth = max([0, *(-axis for axes in self.structure.axes.values() for axis in axes.values())])
        values = self.constrain(np.random.default_rng(0).normal(0, 0.5, (_PARTICLES, self.d)))
        indices = self.first_rows(torch.as_tensor)

        def both_ways(xp: Ops, _: Array) -> tuple[Array, Array]:
            stacked = {site: torch.as_tensor(x) for site, x in values.items()}
            alone = [{site: x[k] for site, x in stacked.items()} for k in range(_PARTICLES)]
            for site, x in stacked.items():
                stacked[site] = x.reshape(-1, *[1] * (depth - self.structure.batch_axes[site]), *x.shape[1:])
            elbo = Trace_ELBO(_PARTICLES, max_plate_nesting=depth, vectorize_particles=True)
            with pyro.validation_enabled(True):
                together = self.library_log_density(stacked, indices, elbo)
            return together, sum(self.library_log_density(each, indices) for each in alone) / _PARTICLES

        try:
            together, in_turn = self.at_each(both_ways, np.zeros((1, self.d)))
        except (ValueError, RuntimeError, IndexError):
            return False
        return bool(np.allclose(together, in_turn, rtol=1e-6))


def site_log_prob(site: Any) -> Array:
    log_prob = site["fn"].log_prob(site["value"], *site["args"], **site["kwargs"])
    return scale_and_mask(log_prob, site["scale"], site["mask"])


def _first_rows(site: Any) -> Array:
    return torch.arange(min(site["fn"].subsample_size or site["fn"].size, site["fn"].size))


class _StructureReader(Messenger):
    """Sets each latent site to the image of zero."""

    def __init__(self, program: PyroProgram) -> None:
        super().__init__()
        self.program, self.structure = program, Structure(program.library, program.name)

    def _pyro_sample(self, site: Any) -> None:
        name, fn = site["name"], site["fn"]
        if site_is_subsample(site):
            if site["value"] is None:
                site["value"] = rows = _first_rows(site)
                self.structure.plates[name] = fn.size, len(rows)
            else:  # the model's own choice of rows, weighted as it says
                self.structure.plates[name] = (len(site["value"]),) * 2
                self.structure.fixed_rows[name] = fn.size, len(torch.as_tensor(site["value"]).unique())
            return
        if name in self.structure.axes:
            raise ValueError(f"two sites are named {name!r}")
        self.structure.axes[name] = {f.name: f.dim for f in site["cond_indep_stack"] if f.vectorized}
        if site["value"] is not None:
            return
        if fn.support.is_discrete:
            raise self.structure.discrete_site_error(name)
        try:
            transform = biject_to(fn.support)
        except NotImplementedError:
            raise self.structure.no_bijection_error(name, fn.support) from None
        self.structure.latent[name] = shape = tuple(transform.inverse_shape(fn.batch_shape + fn.event_shape))
        self.structure.batch_axes[name] = len(fn.batch_shape)
        site["value"] = transform(torch.zeros(shape))

    def _pyro_post_sample(self, site: Any) -> None:
        if not site["is_observed"]:
            return
        self.structure.has_deterministic_sites |= bool(site["infer"].get("_deterministic"))
        self._refuse_nan(site)
        self._check_shape(site)
        if not torch.isfinite(site_log_prob(site)).all():
            self.structure.fails_at_zero = True
        mask = True if site["mask"] is None else site["mask"]
        self.structure.counted[site["name"]] = torch.as_tensor(mask).numpy()

    def _check_shape(self, site: Any) -> None:
        name, fn = site["name"], site["fn"]
        if torch.is_tensor(site["value"]) and not site["infer"].get("_deterministic"):
            batch = np.broadcast_shapes(fn.batch_shape, np.shape(site["scale"]), np.shape(site["mask"]))
            values, event, axes = tuple(site["value"].shape), tuple(fn.event_shape), self.structure.axes[name]
            self.structure.check_observations(name, values, batch + event, event, axes.values())

    def _refuse_nan(self, site: Any) -> None:
        """A mask hides a NaN from the density, but not from its gradient."""
        fn, value = site["fn"], site["value"]
        is_masked = site["mask"] is not None or isinstance(fn, MaskedDistribution)
        if site["infer"].get("_deterministic") or not (
            is_masked and torch.is_tensor(value) and value.isnan().any()
        ):
            return
        try:
            unmasked = (fn.base_dist if isinstance(fn, MaskedDistribution) else fn).log_prob(value)
        except ValueError:  # from Pyro's validation
            unmasked = value
        if unmasked.isnan().any():
            raise InputError(
                f"The observations of the site {site['name']!r} of {self.program.name} hold NaN, which gives "
                "a NaN gradient in Pyro even under a mask. Fill the missing entries with any value in the "
                "distribution's support, and mask them."
            )


class _Rows(Messenger):
    """Gives each plate its indices, so that none is drawn at random."""

    def __init__(self, plate: str | None, indices: Array | None) -> None:
        super().__init__()
        self.plate, self.indices = plate, indices

    def _pyro_sample(self, site: Any) -> None:
        if site["value"] is None and site_is_subsample(site):
            chosen = site["name"] == self.plate and self.indices is not None
            site["value"] = self.indices if chosen else _first_rows(site)


class _Scorer(Messenger):
    def __init__(self, program: Program, values: Arrays) -> None:
        super().__init__()
        self.program, self.values = program, values
        self.jacobian: Array = 0.0
        self.densities: Arrays = {}
        self.constrained: Arrays = {}
        self.messages: list[Any] = []

    def _pyro_sample(self, site: Any) -> None:
        name = site["name"]
        if site["value"] is not None or site_is_subsample(site):
            return
        if name not in self.values:
            raise ValueError(f"the latent site {name!r} exists only for some z, but q has fixed coordinates")
        free, transform = self.values[name], biject_to(site["fn"].support)
        site["value"] = self.constrained[name] = transform(free)
        if site["value"] is not free:  # The identity has no Jacobian.
            self.jacobian = self.jacobian + transform.log_abs_det_jacobian(free, site["value"]).sum()

    def _pyro_post_sample(self, site: Any) -> None:
        if not site_is_subsample(site):
            self.densities[site["name"]] = site_log_prob(site)
            self.messages.append(site)
