"""From one run that has failed to the site at fault, with the cause and the remedy in words."""

import bisect
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from .records import DATA, OF_THE_GUIDE, Constrained, Examiner, Operation, Site, in_numpy

HIDDEN = (
    "A `where` that hides a square root or a logarithm does not hide its gradient, so make its argument safe "
    "too, with a second `where` or a clip."
)
FINITE = "The log density must be finite and differentiable at every value of the latent variables."
JITTER = "Add a small multiple of the identity to the matrix, or constrain the parameters that make it."
OVERFLOW = "Standardize the features, use a tighter prior, or use softplus in place of exp."
Variables = Iterable[tuple[str, Any]]  # the user's own names for what the model can see


class Fault(NamedTuple):
    """Each text is whole sentences, except the `subject`, which is what is NaN or infinite."""

    subject: str
    cause: str = ""
    remedy: str = FINITE
    in_data: bool = False  # whether no value of the parameters could mend it

    def message(self, model: str, where: str, circumstances: str) -> str:
        """`where` may end the first sentence, as in "for x > 2"."""
        opening = f"In {model}, {self.subject} is NaN or infinite {where}".rstrip()
        return " ".join(
            filter(None, [f"{opening}.", self.cause, "" if self.in_data else circumstances, self.remedy])
        )


def find_fault(examiner: Examiner, variables: Variables) -> Fault | None:
    """Return what is wrong with the first site that failed, or None if the run has no fault."""
    sites = examiner.sites
    scored = [i for i, site in enumerate(sites) if site.log_prob is not None]
    failed = [i for i in scored if not np.isfinite(in_numpy(sites[i].log_prob)).all()]
    failed = failed or [i for i in scored if _broken_entries(sites[i]).any()]
    if only_gradient := not failed:
        if examiner.gradient_is_finite(len(sites)):
            return None
        first = bisect.bisect_left(scored[:-1], True, key=lambda i: not examiner.gradient_is_finite(i + 1))
        failed = [scored[first]]
    site = sites[failed[0]]
    fault = _of_the_value(site) or _of_an_argument(site, sites, variables)
    if fault is None:
        fault = _of_an_operation(examiner.operation(failed[0], only_gradient), site, variables, only_gradient)
    if only_gradient:
        return fault._replace(
            subject=f"the gradient of {site.title}", cause=f"Its density is finite. {fault.cause}".strip()
        )
    return fault._replace(subject=f"the density of {site.title}{_in_rows(site)}")


def _broken_entries(site: Site) -> np.ndarray:
    """Mark the terms that are not finite, or that break a requirement and are not masked to zero."""
    log_prob = in_numpy(site.log_prob)
    broken = ~np.isfinite(log_prob)
    for part in filter(None, (site.support, *site.arguments)):
        try:
            broken = broken | (np.broadcast_to(~part.allowed, log_prob.shape) & (log_prob != 0))
        except ValueError:  # a term stands for a whole vector of these
            broken = broken | (~part.allowed.all() & broken.any())
    return broken


def _in_rows(site: Site) -> str:
    broken = _broken_entries(site)
    if broken.all() or not broken.any():
        return ""
    first, others = tuple(np.argwhere(broken)[0].tolist()), int(broken.sum()) - 1
    if site.rows is not None:
        place = f"row {np.broadcast_to(site.rows, broken.shape)[first]:,}"
    else:
        place = f"row {first[0]:,}" if len(first) == 1 else f"entry {[*first]}"
    return f", in {place} (counting from 0){f' and {others:,} more' if others else ''},"


def _first_broken(part: Constrained) -> float | None:
    """Return the first number that breaks its requirement, or None if a whole vector or matrix does."""
    if not np.isfinite(part.value).all():
        return float(part.value[~np.isfinite(part.value)][0])
    if part.allowed.ndim < part.value.ndim:
        wrong = part.value[(part.value <= 0) & (part.requirement == "positive")]
        return float(wrong[0]) if len(wrong) else None
    return float(np.broadcast_to(part.value, part.allowed.shape)[~part.allowed][0])


def _of_the_value(site: Site) -> Fault | None:
    if site.observed and site.value is not None and np.isnan(site.value.astype(float)).any():
        remedy = "Drop those rows, or fill them with any value in the support and mask them."
        return Fault("", f"The observations of `{site.name}` hold NaN.", remedy, in_data=True)
    support = site.support
    if support is None or support.allowed.all() or not np.isfinite(support.value).all():
        return None
    if not all(argument.allowed.all() for argument in site.arguments):
        return None
    cause = f"is outside the support of {site.distribution}"
    if (number := _first_broken(support)) is not None:
        cause = f"was {number:.4g}, which {cause}"
    cause += "" if support.requirement == "in its support" else f": it must be {support.requirement}"
    if site.observed:
        remedy = "Correct the data, or use a distribution whose support holds them."
        return Fault("", f"The observed `{site.name}` {cause}.", remedy)
    return Fault("", f"The draw of `{site.name}` {cause}.", f"Give `{site.name}` a guide with that support.")


def _of_an_argument(site: Site, sites: list[Site], variables: Variables) -> Fault | None:
    """Blame an argument that is finite, but breaks its constraint. One that is NaN was made so earlier."""
    argument = next((each for each in site.arguments if not each.allowed.all()), None)
    if argument is None or not np.isfinite(argument.value).all():
        return None
    opening, needs = f"The {argument.name} of `{site.name}`", argument.requirement
    if (number := _first_broken(argument)) is None:
        if needs == "positive definite":
            return Fault("", f"{opening} is not {needs}, so its Cholesky factorisation failed.", JITTER)
        return Fault("", f"{opening} must be {needs}, and is not.", "Constrain the parameters that make it.")
    for name, array in _arrays(variables):
        if array.shape == argument.value.shape != () and np.allclose(array, argument.value, 1e-6, 0):
            cause = f"{opening} is `{name}`, which holds {number:.4g}, and must be {needs}."
            return Fault("", cause, "Correct the data.", in_data=True)
    if (source := _source_of(argument, number, site, sites)) and source.value is not None:
        entry = f"{source.name}{np.argwhere(source.value == number)[0].tolist() or ''}"
        prior = "positive prior" if needs == "positive" else f"prior that is {needs}"
        remedy = f"Give `{source.name}` a {prior}."
        remedy = remedy if source.log_prob is not None else f"Constrain `{source.name}` to be {needs}."
        return Fault("", f"{opening} is `{entry}`, which was {number:.4g}, and must be {needs}.", remedy)
    transform = "exp or softplus" if needs == "positive" else "a transform such as the sigmoid"
    remedy = f"Pass the {argument.name} through {transform}."
    return Fault("", f"{opening} was {number:.4g}, and must be {needs}.", remedy)


def _source_of(argument: Constrained, number: float, site: Site, sites: list[Site]) -> Site | None:
    """Return the earlier site that holds all of the argument's numbers. Many may hold a zero by chance."""
    earlier = takewhile(lambda other: other is not site, sites)
    found = [
        other
        for other in earlier
        if other.value is not None and not other.observed and other.name != site.name
        if np.isin(argument.value, other.value).all()
    ]
    if number == 0 and len({other.name for other in found}) > 1:
        return None
    # An autoguide has sites of its own with the same value, so the model's latent sites come first.
    return min(found, key=lambda x: (x.title.startswith(OF_THE_GUIDE), x.log_prob is None), default=None)


def _of_an_operation(operation: Operation | None, site: Site, variables: Variables, hidden: bool) -> Fault:
    spoiled = next((each for each in site.arguments if not np.isfinite(each.value).all()), None)
    result = f" That spoiled the {spoiled.name} of `{site.name}`." if spoiled else ""
    vanished = (each for each in site.arguments if each.requirement == "positive" and not each.value.all())
    if not spoiled and (zero := next(vanished, None)):
        return Fault("", f"The {zero.name} of `{site.name}` was 0, as it is when `exp` underflows.", OVERFLOW)
    if operation is None:
        return Fault("", f"The {spoiled.name} of `{site.name}` is not finite." if spoiled else "")
    name, place, given = operation
    if name == DATA:
        return Fault("", _in_data(given, variables) + result, "Drop or fill such entries.", in_data=True)
    if "cholesky" in name.lower():
        cause = f"A Cholesky factorisation failed{place}, because its matrix is not positive definite."
        return Fault("", cause + result, JITTER)
    number = "" if given is None else f", where it was given {given:.4g}"
    if name in ("exp", "expm1", "exp2", "cosh", "sinh"):
        return Fault("", f"`{name}` overflowed{place}{number}.{result}", OVERFLOW)
    return Fault(
        "", f"The first step to fail was `{name}`{place}{number}.{result}", HIDDEN if hidden else FINITE
    )


def _in_data(array: np.ndarray, variables: Variables) -> str:
    """The array may have been worked out from the user's own, as by centring, which spreads a NaN."""
    spoiled = [(name, own) for name, own in _arrays(variables) if own.ndim and not np.isfinite(own).all()]
    same = [x for x in spoiled if np.array_equal(np.isfinite(x[1]), np.isfinite(array))]
    if not (named := same or [x for x in spoiled if np.isnan(x[1]).any()]):
        return f"The data are at fault: an array of shape {array.shape} holds NaN or an infinity."
    name, array = named[0]
    first, others = np.argwhere(~np.isfinite(array))[0].tolist(), int((~np.isfinite(array)).sum()) - 1
    value = "NaN" if np.isnan(array[tuple(first)]) else "infinite"
    more = f", and so {'is 1 more entry' if others == 1 else f'are {others:,} more'}" if others else ""
    return f"The data are at fault, in row {first[0]:,}: `{name}{first}` is {value}{more}."


def _arrays(variables: Variables) -> Iterable[tuple[str, np.ndarray]]:
    for name, value in variables:
        is_array = isinstance(getattr(value, "shape", None), tuple)
        if is_array and "float" in str(getattr(value, "dtype", "")):
            with suppress(
                TypeError, ValueError, RuntimeError
            ):  # It may be sparse, or a stand-in for an array.
                if (array := in_numpy(value)).dtype.kind == "f":
                    yield name, array


def first_array_with_nan(variables: Variables) -> Operation | None:
    """Blame the data, for a framework whose operations cannot be followed."""
    found = next((array for _, array in _arrays(variables) if np.isnan(array).any() and array.ndim), None)
    return None if found is None else Operation(DATA, given=found)
