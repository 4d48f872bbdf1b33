"""An unmodified Pyro model. Each latent site is given its value as it is reached, so supports may vary."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyro
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import biject_to

from ...arrays import Array, Arrays
from .programs import Program, Structure
from .torch import CastTensors, TorchDensity, default_dtype
from .user_errors import guarded


class PyroProgram(Program, TorchDensity):
    library = "Pyro"

    @contextmanager
    def unvalidated(self) -> Iterator[None]:
        with super().unvalidated(), pyro.validation_enabled(False):
            yield

    def read_structure(self) -> Structure:
        reader = _StructureReader(self)
        with default_dtype(torch.float64), CastTensors(torch.float64, torch.device("cpu")), reader:
            guarded(f"The model {self.name}", self.run)
        return reader.structure

    def log_joint(self, values: Arrays, indices: Array | None) -> tuple[Array, Arrays]:
        scorer = _Scorer(self, values, indices)
        with scorer:
            guarded(f"The model {self.name}", self.run)
        return scorer.prior, scorer.rows


def _log_prob(site: Any) -> Array:
    log_prob = site["fn"].log_prob(site["value"], *site["args"], **site["kwargs"])
    return scale_and_mask(log_prob, site["scale"], site["mask"])


class _StructureReader(Messenger):
    """Sets each latent site to the image of zero. Nothing is drawn, so the user's seed is left alone."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program, self.structure = program, Structure()

    def _pyro_sample(self, site: Any) -> None:
        name, fn = site["name"], site["fn"]
        if site_is_subsample(site):
            if site["value"] is None:
                size = min(fn.subsample_size or fn.size, fn.size)
                site["value"], self.structure.plates[name] = torch.arange(size), (fn.size, size)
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
        site["value"] = transform(torch.zeros(shape))

    def _pyro_post_sample(self, site: Any) -> None:
        if site["is_observed"] and not torch.isfinite(_log_prob(site)).all():
            raise self.program.not_finite_error(site["name"])


class _Scorer(Messenger):
    def __init__(self, program: Program, values: Arrays, indices: Array | None) -> None:
        super().__init__()
        self.program, self.values, self.indices = program, values, indices
        self.prior: Array = 0.0
        self.rows: Arrays = {}

    def _pyro_sample(self, site: Any) -> None:
        name = site["name"]
        if site["value"] is not None:
            return
        if site_is_subsample(site):
            site["value"] = self.indices if name == self.program.plate else None
        elif name in self.values:
            free, transform = self.values[name], biject_to(site["fn"].support)
            site["value"] = transform(free)
            self.prior = self.prior + transform.log_abs_det_jacobian(free, site["value"]).sum()
        else:
            raise ValueError(f"the latent site {name!r} exists only for some z, but q has fixed coordinates")

    def _pyro_post_sample(self, site: Any) -> None:
        if site["name"] in self.program.row_axes:
            self.rows[site["name"]] = _log_prob(site)
        elif not site_is_subsample(site):
            self.prior = self.prior + _log_prob(site).sum()
