"""A user's own SVI: their model, guide and loss, at the values that their parameters have."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.datasets.messages import counted

from ..faults.finding import find_fault
from ..faults.records import Examiner, Site, in_numpy
from ..layout import ArrayLayout, Layout
from ..model import Model
from ..survey import MOST_SHOWN, how_often, values_sentence
from .density import LARGEST_DIMENSION, name_of
from .rounded_data import arguments_of, variables_of

# The gradients of these losses all estimate that of the ELBO, and are a mean over their particles.
ELBOS = ("Trace_ELBO", "TraceMeanField_ELBO", "TraceGraph_ELBO", "TraceEnum_ELBO")
AT_A_TIME, USUAL_ROUNDS, MOST_ROUNDS = 256, 8, 128  # of draws from the guide, in search of those that fail
ENOUGH_FAILURES = 100
HANDLER_SETTINGS = ("fn", "scale", "mask", "data")  # those that change the objective


class Trials(NamedTuple):
    """These are some draws from the guide, each with one particle."""

    failed: np.ndarray  # whether the density of the model or the guide, or its gradient, was not finite
    latents: dict[str, np.ndarray]  # by site, with the draws along the first axis


class Svi(Model):
    """It stands where a model does. Its coordinates are the unconstrained parameters that the optimiser sees.

    It has no energy of ours: the library draws the noise, computes the loss and differentiates it.
    Each library has a subclass.
    """

    built_in = has_hessian = thread_safe = False
    library: str
    dtype: str
    values: np.ndarray  # (d,)
    shapes: dict[str, tuple[int, ...]]  # each parameter's unconstrained shape, in the order of `values`
    compiles = False  # whether it has `sums`
    shares_a_batch = False  # whether the particles of one step all get the same rows

    def __init__(self, svi: Any, loss: Any, args: Any, kwargs: Any, params: Any, name: str | None) -> None:
        if not (isinstance(args, tuple | list) and isinstance(kwargs, Mapping | None)):
            raise InputError(
                "Give the arguments of a step as a tuple, and its keywords as a dictionary: "
                "from_svi(svi, (X,), {'y': y})."
            )
        if not isinstance(params, Mapping | None):
            raise InputError(
                f"params is a dictionary of values by name, not a {type(params).__name__}. "
                "Give result.params, or svi.get_params(state)."
            )
        self.args, self.kwargs, self.arrays = tuple(args), dict(kwargs or {}), {}
        self.model_function, self.guide_name, self.loss_name = svi.model, _title(svi.guide), _title(loss)
        self.static_kwargs = getattr(svi, "static_kwargs", {})
        self.particles = int(getattr(loss, "num_particles", 1))
        several = f" and {self.particles} particles" * (self.particles > 1)
        self.name = name or f"{self.guide_name} with {self.loss_name}{several}"
        self.problem = self._fingerprint(svi.guide, loss)

    def hold(self, parameters: Mapping[str, Sequence[np.ndarray]], given: Mapping[str, Any] | None) -> None:
        """Keep the unconstrained parameters. A network's arrays are laid end to end under its name."""
        parameters = {name: parts for name, parts in parameters.items() if sum(x.size for x in parts)}
        if not parameters:
            raise InputError(f"{self.name} has no parameters, so it has no gradient to measure.")
        self.shapes = {
            name: parts[0].shape if len(parts) == 1 else (sum(x.size for x in parts),)
            for name, parts in parameters.items()
        }
        values = np.concatenate([x.ravel() for parts in parameters.values() for x in parts])
        self.values, self.d, self.dtype = values.astype(float), len(values), values.dtype.name
        if self.d > LARGEST_DIMENSION:
            raise InputError(f"{self.name} has {self.d:,} parameters. The limit is {LARGEST_DIMENSION:,}.")
        if not (finite := np.isfinite(values)).all():
            raise unusable_value(self.layout.sites[self.layout.site_numbers[finite.argmin()]], self.name)
        if given is not None and (left := [name for name in self.shapes if name not in given]):
            shown = ", ".join(left[:5]) + (f" and {len(left) - 5:,} more" if len(left) > 5 else "")
            self.remarks = (f"params has no value for {shown}, so the library's own was used",)

    @property
    def layout(self) -> Layout:
        return ArrayLayout({name: np.ones(shape, bool) for name, shape in self.shapes.items()})

    @property
    def description(self) -> str:
        parts = f"“{_title(self.model_function)}”, with the guide “{self.guide_name}” and {self.loss_name}"
        return f"{self.library}'s SVI of {parts}: {counted(self.d, 'parameter')} in {self.dtype}"

    @property
    def is_elbo(self) -> bool:
        return self.loss_name.removeprefix("Jit") in ELBOS

    @property
    def particles_average(self) -> bool:
        """Whether K times the particles are known to give 1/K of the variance."""
        return self.is_elbo and not self.shares_a_batch

    def _fingerprint(self, guide: Any, loss: Any) -> str:
        settings = {name: x for name, x in getattr(loss, "__dict__", {}).items() if name[0] != "_"}
        objective = "ELBO" if self.is_elbo else (self.loss_name, settings)
        parts = objective, self.library, self.arguments
        digest = hashlib.sha256()
        for piece in _contents((*parts, self.model_function, guide)):
            digest.update(piece)
        return digest.hexdigest()[:12]

    @property
    def fingerprint(self) -> str:
        """Two with different fingerprints may estimate different vectors, so they are not to be ranked."""
        point = f"{self.problem} {self.shapes}".encode() + self.values.astype("float32").tobytes()
        return hashlib.sha256(point).hexdigest()[:12]

    @property
    def arguments(self) -> dict[str, Any]:
        """These are all that the model is given, by its own names for them."""
        return arguments_of(self.model_function, self.args, self.kwargs | self.static_kwargs)

    @property
    def named_data(self) -> list[tuple[str, Any]]:
        return [*self.arguments.items(), *variables_of(self.model_function).items()]

    def context(self) -> AbstractContextManager[Any]:
        """Everything below runs inside this. Afterwards the library's global state is as it was."""
        raise NotImplementedError

    def gradients(self, seeds: np.ndarray) -> np.ndarray:
        """Return a row for each seed: the loss's gradient, or NaN if the loss itself is not finite."""
        raise NotImplementedError

    def sums(self, groups: list[np.ndarray], block: int, most: int) -> list[tuple[np.ndarray, ...]]:
        """Sum the gradients for up to `most` groups of seeds, so many in a `block`.

        Each group gets its mean, each entry's sum of squared deviations, and each gradient's squared norm.
        """
        raise NotImplementedError

    def steps(self) -> Callable[[int], np.ndarray]:
        """Return a function that takes so many of the library's steps from `values`, and gives the loss."""
        raise NotImplementedError

    def trials(self, seeds: np.ndarray) -> Trials:
        raise NotImplementedError

    def trial_examiner(self, seed: int) -> AbstractContextManager[Examiner]:
        """Run the trial that has this seed again, to be examined."""
        raise NotImplementedError

    def explain_failure(self) -> str:
        """Draw from the guide until it is clear how often a draw fails, and say why the first one does."""
        size = max(min(AT_A_TIME, 2**24 // self.width), 2)
        of_the_loss = ~np.isfinite(self.gradients(np.arange(size))).all(1)
        failed = np.zeros(0, bool)
        kept: list[Trials] = []
        for number in range(USUAL_ROUNDS if of_the_loss.sum() > size / 10 else MOST_ROUNDS):
            trials = self.trials(np.arange(len(failed), len(failed) + size))
            failed = np.concatenate([failed, trials.failed])
            kept += [trials] if failed.any() and size * len(kept) * self.width < 2**24 else []
            if failed.sum() >= ENOUGH_FAILURES or (failed.any() and number + 1 >= USUAL_ROUNDS):
                break
        with self.trial_examiner(int(failed.argmax())) as examiner:
            if failed.any() and (fault := find_fault(examiner, self.named_data)):
                values = values_sentence([*_telling_values(kept)])
                return fault.message(self.name, "", f"{values} {how_often(failed, 'the guide')}.".strip())
            return self._of_the_loss(of_the_loss, examiner.sites)

    def _of_the_loss(self, failed: np.ndarray, sites: list[Site]) -> str:
        """Explain a failure in which every site's density was finite."""
        supports: dict[str, set[str]] = {}
        for site in sites:
            supports.setdefault(site.name, set()).update([site.support.requirement] if site.support else [])
        cause = "No site was at fault in other draws, so look at the loss itself, or for an overflow."
        if "MeanField" in self.loss_name and (
            wider := [name for name in supports if len(supports[name]) > 1]
        ):
            cause = (
                f"The guide and the prior of `{wider[0]}` have different supports, which can make their "
                f"exact KL divergence infinite. Give `{wider[0]}` a guide with the prior's support."
            )
        opening = f"The loss of {self.name}, its gradient or the square of that was NaN or infinite."
        return f"{opening} {how_often(failed, 'the guide')}. {cause}"


def unusable_value(parameter: str, svi: str) -> InputError:
    return InputError(
        f"The parameter `{parameter}` of {svi} is NaN, infinite or outside its constraint. If training "
        "turned it NaN, give the parameters of an earlier step to see why."
    )


def check_given(given: Mapping[str, Any], shapes: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
    """Refuse a name that is no parameter, or a value whose shape in `shapes` is not the `actual` one."""
    for name in given:
        if name not in actual:
            raise unknown_name("parameter", name, actual)
        if shapes[name] != actual[name]:
            raise InputError(
                f"params gives `{name}` the shape {shapes[name]}, and it has the shape {actual[name]}."
            )


def _title(thing: Any) -> str:
    """A handler around a model has the model's own name."""
    while callable(getattr(thing, "fn", None)):
        thing = thing.fn
    return "a lambda" if getattr(thing, "__name__", "") == "<lambda>" else name_of(thing).removeprefix("_")


def _contents(value: Any, depth: int = 0) -> Iterator[bytes]:
    """Yield what tells one problem from another: data, settings, and any handlers around a function."""
    parts: Any = ()
    if isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, partial):  # Pyro wraps a function in its handlers like this
        parts = value.func, value.args, value.keywords
    elif any(kind.__name__ == "Messenger" for kind in type(value).__mro__):
        parts = [(name, x) for name, x in vars(value).items() if name in HANDLER_SETTINGS]
    elif isinstance(getattr(value, "shape", None), tuple) and not getattr(value, "is_sparse", False):
        array = in_numpy(value)
        yield repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    yield (repr(value) if isinstance(value, int | float | str | None) else name_of(value)).encode()
    for part in parts if depth < 16 else ():
        yield from _contents(part, depth + 1)


def _telling_values(rounds: list[Trials]) -> Iterator[tuple[str, float]]:
    """Yield the entries of the first draw that failed which tell such draws from the rest, clearest first."""
    failed = np.concatenate([each.failed for each in rounds])
    sites = [site for site in rounds[0].latents if all(site in each.latents for each in rounds)]
    if failed.all() or not sites:
        return
    layout = ArrayLayout({site: np.ones(rounds[0].latents[site].shape[1:], bool) for site in sites})
    by_site = (np.concatenate([each.latents[site] for each in rounds]) for site in sites)
    values = np.hstack([x.reshape(len(x), -1) for x in by_site]).astype(float)
    normal = special.ndtri((values.argsort(0, kind="stable").argsort(0) + 0.5) / len(values))
    # A failure may lie in either tail, or in both.
    apart = [np.abs(x[failed].mean(0) - x[~failed].mean(0)) / x.std(0) for x in (normal, np.abs(normal))]
    scores = np.maximum(*apart) / np.sqrt(1 / failed.sum() + 1 / (~failed).sum())
    chosen = np.flatnonzero(scores > np.sqrt(2 * np.log(2 * len(scores))) + 1.5)
    if not len(chosen) and len(scores) <= MOST_SHOWN:  # There are too few failures to tell, so show all.
        chosen = np.arange(len(scores))
    for entry in chosen[np.argsort(-scores[chosen])][: MOST_SHOWN + 1]:
        yield layout.name(int(entry)), float(values[failed.argmax(), entry])
