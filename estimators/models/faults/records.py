"""One run of a model that has failed, as any framework can describe it."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...arrays import Array

WRAPPERS = ("Independent", "MaskedDistribution", "ExpandedDistribution")  # they only reshape or mask another
OF_THE_MODEL, OF_THE_GUIDE = "the site", "the guide's site"
DATA = (
    "data"  # the name of an `Operation` that is no operation, but an array that was not finite to begin with
)


class Constrained(NamedTuple):
    """This is a distribution's argument, or its value, with what is required of it."""

    name: str
    value: np.ndarray
    allowed: np.ndarray  # for each entry or, if the requirement is on a vector or a matrix, for each of those
    requirement: str  # it ends the phrase "must be"


class Site(NamedTuple):
    """A site is one named part of a run. A plain log density has one, or two if it has rows."""

    title: str  # how a message names it
    log_prob: Array = None  # in the framework's own array. A parameter or a deterministic site has none
    name: str = ""
    value: np.ndarray | None = None
    observed: bool = False
    distribution: str = ""
    support: Constrained | None = None
    arguments: tuple[Constrained, ...] = ()
    rows: np.ndarray | None = None  # under subsampling, the row of each entry of `log_prob`


class Operation(NamedTuple):
    """This is where a NaN or an infinity first appeared."""

    name: str
    place: str = ""  # in the user's code, such as " at mine.py, line 12"
    given: Any = None  # the number that it could not take or, for `DATA`, the array


class Examiner(Protocol):
    """An examiner holds one run of a model, and can differentiate parts of it."""

    sites: list[Site]

    def gradient_is_finite(self, count: int) -> bool:
        """Say whether the first so many sites have a finite gradient between them."""

    def operation(self, site: int, in_gradient: bool) -> Operation | None:
        """Find the operation that spoiled this site's density, or its gradient."""


def in_numpy(x: Any) -> np.ndarray:
    return np.asarray(x.detach().cpu() if hasattr(x, "detach") else x)


def program_sites(
    messages: list[Any], log_probs: dict[str, Array], rows: dict[str, Any], whose: str
) -> list[Site]:
    """Describe the messages of a NumPyro or Pyro trace, which are alike.

    `rows` has the indices of each subsampled plate, and `whose` begins each site's title.
    """
    sites = []
    for message in messages:
        name, value = message["name"], message["value"]
        site = Site(
            f"{whose} `{name}`", name=name, value=in_numpy(value) if hasattr(value, "shape") else None
        )
        if name in log_probs:
            layers = [*_layers(message["fn"])]
            kinds = [type(layer).__name__ for layer in layers]
            frames = [frame for frame in message["cond_indep_stack"] if frame.name in rows and frame.dim]
            site = site._replace(
                log_prob=log_probs[name],
                value=in_numpy(value),
                observed=bool(message["is_observed"]),
                distribution=next((kind for kind in kinds if kind not in WRAPPERS), kinds[0]),
                support=_support(message["fn"], value),
                arguments=tuple(argument for layer in layers for argument in _arguments(layer)),
                rows=in_numpy(rows[frames[0].name]).reshape(-1, *[1] * (-1 - frames[0].dim))
                if frames
                else None,
            )
        sites.append(site)
    return sites


def _layers(distribution: Any) -> Iterator[Any]:
    while distribution is not None:
        yield distribution
        distribution = getattr(distribution, "base_dist", None)


def _support(distribution: Any, value: Array) -> Constrained | None:
    try:
        return _checked("value", value, distribution.support)
    except (NotImplementedError, AttributeError):  # a distribution need not declare its support
        return None


def _arguments(distribution: Any) -> Iterator[Constrained]:
    """Only those that it holds are read. The others are worked out on request, and may fail in turn."""
    held = vars(distribution)
    try:
        constraints = distribution.arg_constraints
    except NotImplementedError:
        return
    for name, constraint in constraints.items():
        if held.get(name) is not None and (argument := _checked(name, held[name], constraint)):
            yield argument


def _checked(name: str, value: Array, constraint: Any) -> Constrained | None:
    try:
        allowed = in_numpy(constraint.check(value))
    except (ValueError, TypeError, RuntimeError, AttributeError):  # it depends on other arguments
        return None
    return Constrained(name, in_numpy(value), allowed, _requirement(constraint))


def _requirement(constraint: Any) -> str:
    while hasattr(constraint, "base_constraint"):
        constraint = constraint.base_constraint
    kind = type(constraint).__name__
    fixed = {"Definite": "positive definite", "Simplex": "positive and sum to 1", "Boolean": "0 or 1"}
    if words := next((words for part, words in fixed.items() if part in kind), None):
        return words
    ends = (in_numpy(getattr(constraint, end, np.nan)) for end in ("lower_bound", "upper_bound"))
    low, high = (f"{end.item():.4g}" if end.size == 1 and np.isfinite(end).all() else "" for end in ends)
    limits = (
        f"between {low} and {high}"
        if low and high
        else f"at least {low}"
        if low
        else high and f"at most {high}"
    )
    if "Integer" in kind:
        return f"a whole number, {limits}".rstrip(", ")
    return "positive" if limits == "at least 0" else limits or "in its support"
