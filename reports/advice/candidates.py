"""The configurations that may be recommended, given what the user has pinned."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.memory_budget import matrix_fits
from gradnoise.estimators.refusals import (
    combination_refusal,
    dimension_refusal,
    model_refusal,
    refuse,
    training_refusal,
)
from gradnoise.estimators.rules import ESTIMATORS, is_built_in
from gradnoise.estimators.rules.objectives import ELBO, objective_of
from gradnoise.estimators.rules.reparam import REPARAM
from gradnoise.estimators.rules.rule import Estimator
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.variational.noise import NOISES

from ..options.config import Config
from ..wording import counted

AXES = ("estimator", "particles", "sampling", "batch_size", "noise", "backend")
PARTICLES = (1, 4, 16, 64, 256)
BATCH_SIZES = (16, 64, 256, 1024, 4096, 16384)
LARGEST_STEP = 2**26  # numbers held in one step, beyond which a configuration is tried only if pinned
MOST_NOISE = 2**22  # the same for particles × dimensions, of which a step holds several arrays


@dataclass(frozen=True)
class Candidate:
    estimator: str
    particles: int
    sampling: str
    batch_size: int  # 1 on the full batch
    noise: str
    backend: str = ""

    def but(self, **changes: Any) -> "Candidate":
        return replace(self, **changes)

    @property
    def batch(self) -> str:
        if self.sampling == "full":
            return "full batch"
        return f"{'' if self.sampling == 'uniform' else self.sampling + ' '}batches of {self.batch_size}"

    @property
    def label(self) -> str:
        particles = counted(self.particles, "particle" if self.noise == "iid" else f"{self.noise} particle")
        return f"{self.estimator}, {particles}, {self.batch}"


class SearchSpace:
    """The candidates. An option that is given fixes its axis, but a user's estimator joins the others."""

    def __init__(self, config: Config, given: Estimator, pinned: Collection[str], template: Setup) -> None:
        self.template, self.pinned, self.noise = template, pinned, config.noise
        n = template.model.n
        self.estimators = {name: rule for name, rule in ESTIMATORS.items() if objective_of(rule) is ELBO}
        self.own: str | None = None
        if not is_built_in(given):
            self.own = f"{given.name} (yours)" if given.name in ESTIMATORS else given.name
            self.estimators = {REPARAM.name: REPARAM, self.own: given} | self.estimators
        elif "estimator" in pinned:
            self.estimators = {given.name: given}
        refuse(training_refusal(given) or _race_refusal(given))
        least = 2 if self.noise == "antithetic" else 1
        self.particles = [config.particles] if "particles" in pinned else [max(k, least) for k in PARTICLES]
        self.scheme = config.sampling if "sampling" in pinned else "uniform" if n > 32 else "full"
        sizes = [size for size in BATCH_SIZES if 2 * size <= n] or [max(n // 2, 1)]
        sizes = [config.batch_size] if "batch_size" in pinned else sizes
        self.batches = [] if self.scheme == "full" else [(self.scheme, size) for size in sizes]
        if self.scheme == "full" or "sampling" not in pinned:
            self.batches.append(("full", 1))

        self.left_out: dict[str, str] = {}  # estimators, with the reason
        first = next(iter(self.estimators))
        for name in list(self.estimators):
            if not self.grid(name):
                reason = self.refusal(Candidate(name, self.particles[-1], *self.batches[0], self.noise))
                if not reason and self.scheme == "full" and self.estimators[name].for_batches:
                    reason = f"{name} is for batches of rows, and this race has the full batch only."
                self.left_out[name] = reason or f"One step of {name} would take too much memory."
                if name in (first, self.own):
                    raise InputError(self.left_out[name])
                del self.estimators[name]

    def refusal(self, c: Candidate) -> str | None:
        t, rule = self.template, self.estimators[c.estimator]
        return (
            combination_refusal(rule, t.base, t.family, c.noise, c.particles, t.coordinates)
            or dimension_refusal(t.model.d, rule, t.family, c.noise)
            or model_refusal(t.model, rule, c.sampling, c.batch_size)
        )

    def grows_with_dimension(self, estimator: str) -> bool:
        """Whether it does about d times the work of a gradient on each row."""
        rule = self.estimators[estimator]
        return "hessian" in rule.needs or rule.energies_per_dimension > 0

    def allows(self, c: Candidate) -> bool:
        if self.refusal(c):
            return False
        model, second_order = self.template.model, self.grows_with_dimension(c.estimator)
        rows = model.width if c.sampling == "full" else c.batch_size
        smallest = c.particles == self.particles[0] and (c.sampling, c.batch_size) == self.batches[0]
        if smallest and (not second_order or c.estimator == self.own or len(self.estimators) == 1):
            return True
        if not matrix_fits(model.d):
            batch = c.batch_size * model.d if model.built_in else 0
            if c.particles * model.d > MOST_NOISE or batch > LARGEST_STEP:
                return False
        return c.particles * rows * (model.d if second_order else 1) <= LARGEST_STEP

    def grid(self, estimator: str, backend: str = "") -> list[Candidate]:
        only_batches = self.estimators[estimator].for_batches and len(self.estimators) > 1
        batches = [batch for batch in self.batches if not only_batches or batch[0] != "full"]
        cells = (Candidate(estimator, k, *b, self.noise, backend) for b in batches for k in self.particles)
        return [cell for cell in cells if self.allows(cell)]

    def simplest(self, backend: str, particles: int = 1) -> Candidate:
        """What one would use without advice: the most rows, and as near to so many particles as may be."""
        cells = self.grid(next(iter(self.estimators)), backend)
        return min(reversed(cells), key=lambda cell: abs(cell.particles - particles))

    def neighbours(self, c: Candidate) -> list[Candidate]:
        """One notch away along one axis."""
        near = [c.but(particles=k) for k in _beside(self.particles, c.particles)]
        own = ("full" if c.sampling == "full" else self.scheme, c.batch_size)
        near += [
            c.but(sampling=s if "full" in (s, c.sampling) else c.sampling, batch_size=b)
            for s, b in _beside(self.batches, own)
        ]
        if "sampling" not in self.pinned and c.sampling != "full":  # only a fit can show what epochs gain
            near.append(c.but(sampling=self.scheme if c.sampling == "reshuffle" else "reshuffle"))
        if "noise" not in self.pinned and c.particles > 1:
            near += [c.but(noise=noise) for noise in NOISES if noise != c.noise]
        return [cell for cell in near if self.allows(cell)]

    def setup(self, c: Candidate, **changes: Any) -> Setup:
        axes = {
            "particles": c.particles,
            "sampling": c.sampling,
            "batch_size": c.batch_size,
            "noise": c.noise,
        }
        return self.template.but(estimator=self.estimators[c.estimator], **axes | changes)


def _race_refusal(estimator: Estimator) -> str | None:
    if (objective := objective_of(estimator)) is not ELBO:
        return (
            f"{estimator.name} optimises {objective.title}, and advise races fits to the best ELBO, which it "
            "need not reach. Use measure or fit for it."
        )
    if estimator.framework:
        return (
            f"{estimator.name} chooses its own particles, batch and backend, so advise has nothing to vary. "
            "To rank it, list it in a study's estimators."
        )
    return None


def _beside(values: list[Any], value: Any) -> Iterator[Any]:
    place = values.index(value)
    return (values[i] for i in (place + 1, place - 1) if 0 <= i < len(values))
