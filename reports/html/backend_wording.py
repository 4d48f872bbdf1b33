"""These sentences give a verdict on the backends, in `backends`, in `advise` and in a report."""

import re
from collections.abc import Iterable

from gradnoise.estimators.fitting.twins import Agreement
from gradnoise.estimators.timing.ratios import Ratio

from ..results.backend_verdict import BUSY, NEGLIGIBLE, BackendVerdict
from ..wording import duration, listed, number, rough_duration

TITLES = {
    **{"numpy": "NumPy", "jax": "JAX", "torch": "PyTorch", "torch-compile": "torch.compile"},
    **{"numpyro": "NumPyro", "pyro": "Pyro", "pyro-jit": "Pyro's JIT", "stan": "Stan", "stanli": "stanli"},
    **{f"pymc-{mode.lower()}": f"PyMC with {mode}" for mode in ("C", "Numba", "JAX", "PyTorch")},
}
SHORTEST_FIT = 100  # Compiling that pays within so many steps pays in any fit.
BY_HAND = (
    "NumPy's gradient is derived by hand. JAX and PyTorch get theirs by autodiff, as they would for any "
    "model."
)
OUR_LOOP = (
    "The loop around such a gradient is gradnoise's, which draws the noise and runs Adam in NumPy. It is not "
    "the library's own ADVI, and on a small model it takes most of the step."
)
# These say what a step is, for each first word of an engine's name that is not one of our backends.
OWN_STEPS = {
    "numpyro": "NumPyro's step is that of its own SVI, in a compiled loop.",
    "pyro": "Pyro's step is its own svi.step, with Trace_ELBO or, for its JIT, with JitTrace_ELBO.",
}
OWN_GRADIENTS = {
    "pymc": "PyMC gives only the gradient, which its first step compiles from an empty cache.",
    "stan": "Stan gives only the gradient. It was compiled beforehand, and that time is not counted.",
    "stanli": "stanli gives only the gradient. It is an interpreter, so its time is not Stan's.",
}
SECOND_ENTRANT = (
    "To get a second, give the same posterior in another library as well, as in “gradnoise backends "
    "a.py:model b.py:model”, or write it once for every backend with from_array_api."
)


def backend_title(name: str) -> str:
    """Engines of one kind are told apart by their model, which follows the kind in brackets."""
    kind, space, model = name.partition(" (")
    return TITLES.get(kind, kind) + space + model


def whose_steps(names: Iterable[str]) -> list[str]:
    """Say whose code each of these backends or engines runs."""
    words = _first_words(names)
    steps, gradients = (
        [text for word, text in own.items() if word in words] for own in (OWN_STEPS, OWN_GRADIENTS)
    )
    if not steps and not gradients:
        return [BY_HAND]
    others = ["Each other step is gradnoise's own, on that backend."] * (len(steps + gradients) < len(words))
    return [*steps, *gradients, *[OUR_LOOP] * bool(gradients), *others]


def has_engines(names: Iterable[str]) -> bool:
    """Say whether any of these is another library's engine, and not a backend of ours."""
    return not _first_words(names).isdisjoint(OWN_STEPS | OWN_GRADIENTS)


def _first_words(names: Iterable[str]) -> set[str]:
    return {re.split("[- ]", name)[0] for name in names}


def agreed(agreement: Agreement | None) -> str:
    if agreement is None:
        return ""
    return (
        "The models state the same posterior: up to a constant, their log densities agree to within "
        f"{max(agreement.nats, 1e-15):.0e} nats at {agreement.points} points or more."
    )


def in_one_sentence(verdict: BackendVerdict) -> str:
    """Name the fastest engine, with its lead over the next and the steps after which its compiling pays."""
    if verdict.outcome == "alone" or verdict.load > BUSY:
        return headline(verdict)
    best, second = verdict.times[:2]
    title, lead = backend_title(best.name), interval(second.to_fastest, " times") if second.to_fastest else ""
    text = f"a step on {title} is {lead} as fast as on {backend_title(second.name)}"
    if verdict.outcome != "faster":
        return f"{headline(verdict).removesuffix('.')}{f', and {text}' * bool(lead)}."
    wait = rough_duration(best.compile_seconds)
    if steps := verdict.pays_after(best):
        rival = backend_title(verdict.soonest.name)
        paying = f"its {wait} of compiling pays against {rival} after about {number(steps.value, 2)} steps"
    elif best is verdict.soonest:
        paying = "it is ahead from the first step"
    else:
        paying = f"it needs {wait} to compile"
    uncounted = ", not counting Stan's own compiling" * (verdict.soonest.name.partition(" ")[0] == "stan")
    leading = f"its step is {lead} as fast as on {backend_title(second.name)}"
    return f"{title} is fastest: {leading}, and {paying}{uncounted}."


def headline(verdict: BackendVerdict) -> str:
    names = listed([backend_title(each.name) for each in verdict.fastest])
    return {
        "faster": f"Use {names}.",
        "same": f"Use {names.replace(' and ', ' or ')}: they are the same within 15%.",
        "noisy": f"{names} are too noisy to tell apart.",
        "alone": f"Only {names} was timed, so there is nothing to compare.",
    }[verdict.outcome]


def choice(verdict: BackendVerdict) -> str:
    """Say which backend to use, with compiling counted."""
    steps = verdict.pays_after(verdict.best)
    if verdict.outcome == "faster" and steps and steps.value > SHORTEST_FIT:
        return by_length(verdict.best.name, verdict.soonest.name, steps.value, 2)
    return headline(verdict)


def by_length(long: str, short: str, steps: float, digits: int, most: bool = False) -> str:
    return (
        f"Use {backend_title(long)} for {'most long fits' if most else 'a long fit'}, and "
        f"{backend_title(short)} for a fit of under about {number(steps, digits)} steps."
    )


def margins(verdict: BackendVerdict) -> str:
    """Say by how much the best backend is faster than each that is shown to be slower."""
    leads = [
        f"{interval(each.to_fastest, ' times')} as fast as on {backend_title(each.name)}"
        for each in verdict.times
        if each.to_fastest and each not in verdict.fastest
    ]
    text = f"A {verdict.kind} takes {duration(*verdict.best.step)} on {backend_title(verdict.best.name)}"
    return f"{text}, which is {listed(leads)}." if leads else f"{text}."


def compiling(verdict: BackendVerdict) -> str:
    """Say after how many steps compiling is worth it. Say nothing if no backend compiles."""
    least = verdict.soonest.compile_seconds
    compiled = next((each for each in verdict.times if each.compile_seconds > least + NEGLIGIBLE), None)
    if compiled is None:
        return ""
    wait = rough_duration(compiled.compile_seconds)
    cost = f"{backend_title(compiled.name)} needs {wait} before its first step"
    if steps := verdict.pays_after(compiled):
        rival = backend_title(verdict.soonest.name)
        return f"{cost}, and overtakes {rival} after about {number(steps.value, 2)} steps."
    return f"{cost}, and is not shown to earn that back."


def busy_warning(load: float) -> str:
    if load <= BUSY:
        return ""
    return (
        f"Other programs were using {load:.0%} of the cores. That stalls NumPy's and PyTorch's threads far "
        "more than JAX's, so those times give no verdict. Time it again on an idle machine."
    )


def interval(ratio: Ratio, unit: str = "") -> str:
    """Write a ratio and its interval, with enough digits to tell the ends from 1."""
    value, low, high = (f"{x:.2f}" if 0.9 <= x < 2 else number(x, 2) for x in ratio)
    return f"{value}{unit} ({low} to {high})"
