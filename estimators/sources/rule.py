"""An estimator that is written as a rule, built in or a user's, on one of our backends."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gradnoise.datasets.errors import option

from ..arrays import Array, Arrays, Random
from ..backends import find_backend
from ..backends.backend import Backend
from ..backends.numpy import NumpyRandom
from ..batches import Batch
from ..drawing import checked_terms, draw, make_draws
from ..gradients import Gradient, gradient_function, is_number, scale_gradients
from ..models.survey import Survey
from ..refusals import backend_refusal, refuse
from ..rules.rule import Terms
from ..sampling import SCHEMES
from ..setup import Setup
from ..state import prepared_state
from ..variational.coordinates import convert
from .source import Gradients, Group, Inputs, Source, power_of_two_below
from .steps import StatefulSteps, StatelessSteps


class RuleSource(Source):
    """One gradient is computed as a training loop would, and a block by the rule's hand-derived `terms`.

    Outside training, an estimator's state is prepared at the setup's point and then held fixed.
    """

    takes_noise = True

    def __init__(self, setup: Setup, backend: Backend) -> None:
        refuse(backend_refusal(setup.model, backend.name))
        super().__init__(setup, backend)
        self.on_cpu = backend.device == "cpu"
        self.thread_safe = self.on_cpu and setup.model.thread_safe
        self.gains_from_threads = not setup.small_matrices_only
        self._from_noise = backend.compile(gradient_function(setup, backend))
        self._whole_block = backend.compile(self._block_function())
        # On the CPU every backend is handed the same NumPy noise. On a GPU it is drawn on the device.
        self._drawer = find_backend("numpy", backend.dtype.name) if self.on_cpu else backend

    def gradient(self, random: Random, m: Array, C: Array, data: Arrays) -> Gradient:
        u, batch = draw(self.setup, self.backend.xp, data["tables"], (), random, random)
        return self._from_noise(data["arrays"], m, C, u, batch, data["state"])

    @cached_property
    def data(self) -> Arrays:
        setup, state = self.setup, prepared_state(self.setup, self.backend)
        tables = setup.sampler.tables if setup.sampler else None
        return self.backend.put({"arrays": setup.model.arrays, "tables": tables, "state": state})

    def training_steps(self) -> StatelessSteps:
        if self.setup.estimator.has_state or SCHEMES[self.setup.sampling].in_epochs:
            return StatefulSteps(self.setup, self.backend)
        return super().training_steps()

    @property
    def block_size(self) -> int:
        setup, backend = self.setup, self.backend
        model, d, particles, full_batch = setup.model, setup.model.d, setup.particles, setup.sampler is None
        in_scipy = model.sparse and not backend.autodiff and full_batch
        rows = (
            model.n if in_scipy else model.width if full_batch else max(setup.batch_size, model.least_batch)
        )
        numbers = setup.points * (8 * d + rows) + (0 if full_batch else rows * model.row_size)
        has_hessian = "hessian" in setup.estimator.needs
        if has_hessian and not (full_batch and setup.estimator.hessian_at_location):
            numbers += d * (d + particles * rows * backend.autodiff)
        if not setup.uses_factors:
            numbers += 3 * setup.packed.size
        size = backend.block // numbers
        if setup.uses_factors and not has_hessian:
            # A block makes several passes over d × d numbers, and thin matrix products run slowly.
            size = max(size, min(max(2 * d, 256) // particles, 16 * backend.block // numbers))
        if in_scipy:  # its products are slow with fewer points than fill a cache line
            size = max(size, min(8, 4 * backend.block // numbers))
        return power_of_two_below(size)

    def prepare_blocks(self) -> None:
        """Every block reads the arrays in `fixed`. Inverting C once is cheaper than solving in each block."""
        setup = self.setup
        invert = "score" in setup.estimator.needs and setup.family.complete
        bulk = setup.model.bulk_arrays if setup.sampler is None and self.on_cpu else {}
        self._tables = self._drawer.put(setup.sampler.tables if setup.sampler else None)
        self.fixed = self.backend.put(
            {
                "arrays": setup.model.arrays | bulk,
                "m": setup.m,
                "C": setup.packed,
                "entropy": setup.entropy_gradient,
                "inverse": setup.family.inverse(setup.packed) if invert else None,
                "state": prepared_state(setup, self.backend),
            }
        )

    def inputs(self, group: Group, stream: type[NumpyRandom] = NumpyRandom) -> Callable[[int], Inputs]:
        seed, drawer = (group.seed, group.number), self._drawer
        if self.on_cpu:
            streams: list[Any] = [stream((*seed, i), drawer.dtype) for i in range(2)]
        else:
            streams = [drawer.random(int(np.random.SeedSequence(seed).generate_state(1)[0] >> 1))] * 2
        return lambda count: Inputs(*draw(self.setup, drawer.xp, self._tables, (count,), *streams))

    def terms(self, fixed: Arrays, u: Array, batch: Batch | None) -> tuple[Terms, Array]:
        """Return a block's gradients in factored form, and the part of its noise that made z."""
        point, state, inverse = (fixed["m"], fixed["C"]), fixed["state"], fixed["inverse"]
        draws = make_draws(self.setup, self.backend, fixed["arrays"], point, u, batch, state, inverse)
        return checked_terms(self.setup, draws), draws.u

    def in_m(self, terms: Terms) -> Array:
        return terms.m[:, 0] if self.setup.particles == 1 else terms.m.mean(1)

    def in_C(self, fixed: Arrays, terms: Terms, u: Array) -> Array:
        """Return each gradient in C as a whole, but for a part from the entropy that is the same in all."""
        xp, family, C = self.backend.xp, self.setup.family, fixed["C"]
        plain = scale_gradients(xp, family, terms, u, C, fixed["entropy"])
        return convert(xp, family, self.setup.coordinates, C, plain)

    def _block_function(self) -> Callable[..., tuple[Array, ...]]:
        def whole(fixed: Arrays, u: Array, batch: Batch | None) -> tuple[Array, ...]:
            terms, u = self.terms(fixed, u, batch)
            return self.in_m(terms), self.in_C(fixed, terms, u), shared_entropy(terms)

        return whole

    def evaluate(
        self, function: Callable[..., tuple[Array, ...]], inputs: Inputs, *more: np.ndarray | None
    ) -> list[np.ndarray]:
        """Run a function of (fixed, u, batch, *more) on the backend, and return its results in NumPy."""
        arguments: Any = (inputs.values, inputs.batch, *more)
        if self.on_cpu or inputs.weights is not None:
            arguments = map(self.backend.put, arguments)
        return [*map(self.backend.get, function(self.fixed, *arguments))]

    def gradients(self, inputs: Inputs) -> Gradients:
        in_m, in_C, entropy = self.evaluate(self._whole_block, inputs)
        return Gradients(in_m, in_C, float(entropy))

    def describe_failure(self, inputs: Inputs, number: int) -> str:
        """Blame the model if it fails at one of the draw's particles, and otherwise the estimator."""
        setup, batch = self.setup, inputs.batch
        noise = self._drawer.get(inputs.values[0])[..., : setup.width]
        z, survey = setup.point.sample(noise), Survey(setup.model, setup.base, setup.point)
        if (failed := survey.fails(z)).any():
            return str(survey.explain(z[failed.argmax()]))
        where = "" if batch is None else f", on rows {_show(self._drawer.get(batch.rows).astype(int))}"
        cause = f"the fault is in the estimator {setup.estimator.name}"
        if self.dtype != np.float64:
            remedy = option("dtype", "float64")
            cause = f"either {self.dtype.name} overflowed, which {remedy} would cure, or {cause}"
        return (
            f"Draw {number} gave a NaN or infinite gradient: u = {_show(noise)}, z = {_show(z)}{where}. "
            f"The model and its gradient are finite there in float64, so {cause}."
        )


def shared_entropy(terms: Terms) -> float:
    """Return the multiple of the entropy's gradient that `in_C` leaves out."""
    return terms.entropy if is_number(terms.entropy) else 0.0


def _show(x: np.ndarray) -> str:
    text = np.array2string(x[0] if len(x) == 1 else x, precision=6, threshold=40, separator=", ")
    return " ".join(text.split())
