"""An unmodified Pyro model. Each latent site is given its value as it is reached, so supports may vary."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import torch
from pyro.distributions import MaskedDistribution
from pyro.distributions.util import scale_and_mask
from pyro.infer import Trace_ELBO
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import biject_to

from gradnoise.datasets.errors import InputError, InputWarning

from ...arrays import Array, Arrays, Ops
from .programs import Program, Run, Structure
from .pyro_parameters import FrozenParameters
from .torch import CastTensors, TorchDensity, default_dtype
from .user_errors import guarded

_PARTICLES = 13  # unlikely to be the length of any other axis


class PyroProgram(Program, TorchDensity):
    library = "Pyro"

    @cached_property
    def parameters(self) -> FrozenParameters:
        return FrozenParameters()

    @contextmanager
    def unvalidated(self) -> Iterator[None]:
        with super().unvalidated(), pyro.validation_enabled(False):
            yield

    def _run_alone(self) -> None:
        with self.parameters.in_place_of_the_store():
            guarded(f"The model {self.name}", self.run)

    def read_structure(self) -> Structure:
        reader = _StructureReader(self)
        cast = CastTensors(torch.float64, torch.device("cpu"))
        with torch.random.fork_rng(devices=[]), default_dtype(torch.float64), cast, reader:
            self._run_alone()
        reader.structure.parameters = [*self.parameters.names]
        if self.parameters.at_odds:
            message = (
                f"Pyro's parameter store and the modules of {self.name} hold different values for "
                f"{', '.join(self.parameters.at_odds)}, and the modules' own are used. If you have loaded a "
                "saved store, run the model once before you wrap it, so that Pyro copies the values in."
            )
            warnings.warn(message, InputWarning, stacklevel=4)
        return reader.structure

    def log_joint(self, values: Arrays, indices: Array | None) -> Run:
        scorer = _Scorer(self, values)
        with _Rows(self.plate, indices), scorer:
            self._run_alone()
        return Run(scorer.densities, scorer.jacobian, scorer.constrained)

    def library_log_density(self, constrained: Arrays, indices: Array | None, elbo: Any = None) -> Array:
        model = pyro.condition(_Rows(self.plate, indices)(self._run_alone), constrained)
        with warnings.catch_warnings(action="ignore"):  # of a NaN at a trial point
            return -torch.as_tensor((elbo or Trace_ELBO()).loss(model, lambda: None))

    def takes_particles_together(self) -> bool:
        """`vectorize_particles` needs a model that broadcasts. One that does not may be wrong in silence."""
        depth = max([0, *(-axis for axes in self.structure.axes.values() for axis in axes.values())])
        values = self.constrain(np.random.default_rng(0).normal(0, 0.5, (_PARTICLES, self.d)))
        indices = torch.arange(self.least_batch) if self.least_batch < self.n else None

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


def _log_prob(site: Any) -> Array:
    log_prob = site["fn"].log_prob(site["value"], *site["args"], **site["kwargs"])
    return scale_and_mask(log_prob, site["scale"], site["mask"])


def _first_rows(site: Any) -> Array:
    return torch.arange(min(site["fn"].subsample_size or site["fn"].size, site["fn"].size))


class _StructureReader(Messenger):
    """Sets each latent site to the image of zero."""

    def __init__(self, program: PyroProgram) -> None:
        super().__init__()
        self.program, self.structure = program, Structure()

    def _pyro_sample(self, site: Any) -> None:
        name, fn = site["name"], site["fn"]
        if site_is_subsample(site):
            if site["value"] is None:
                site["value"] = rows = _first_rows(site)
                self.structure.plates[name] = fn.size, len(rows)
            else:  # the model's own choice of rows, weighted as it says
                self.structure.plates[name] = (len(site["value"]),) * 2
            return
        if name in self.structure.axes:
            raise ValueError(f"two sites are named {name!r}")
        self.structure.axes[name] = {f.name: f.dim for f in site["cond_indep_stack"] if f.vectorized}
        if site["value"] is not None:
            return
        if fn.support.is_discrete:
            raise self.program.discrete_site_error(name)
        try:
            transform = biject_to(fn.support)
        except NotImplementedError:
            raise self.program.no_bijection_error(name, fn.support) from None
        self.structure.latent[name] = shape = tuple(transform.inverse_shape(fn.batch_shape + fn.event_shape))
        self.structure.batch_axes[name] = len(fn.batch_shape)
        site["value"] = transform(torch.zeros(shape))

    def _pyro_post_sample(self, site: Any) -> None:
        if not site["is_observed"]:
            return
        self._refuse_nan(site)
        if not torch.isfinite(_log_prob(site)).all():
            raise self.program.not_finite_error(site["name"])
        mask = True if site["mask"] is None else site["mask"]
        self.structure.counted[site["name"]] = torch.as_tensor(mask).numpy()

    def _refuse_nan(self, site: Any) -> None:
        """A mask hides a NaN from the density, but not from its gradient."""
        fn, value = site["fn"], site["value"]
        if site["infer"].get("_deterministic") or not (torch.is_tensor(value) and value.isnan().any()):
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

    def _pyro_sample(self, site: Any) -> None:
        name = site["name"]
        if site["value"] is not None or site_is_subsample(site):
            return
        if name not in self.values:
            raise ValueError(f"the latent site {name!r} exists only for some z, but q has fixed coordinates")
        free, transform = self.values[name], biject_to(site["fn"].support)
        site["value"] = self.constrained[name] = transform(free)
        self.jacobian = self.jacobian + transform.log_abs_det_jacobian(free, site["value"]).sum()

    def _pyro_post_sample(self, site: Any) -> None:
        if not site_is_subsample(site):
            self.densities[site["name"]] = _log_prob(site)
