"""These sentences give a verdict on the backends, in `backends`, in `advise` and in a report."""

from gradnoise.estimators.timing.ratios import Ratio

from ..results.backend_verdict import BUSY, NEGLIGIBLE, BackendVerdict
from ..wording import duration, listed, number, rough_duration

TITLES = {"numpy": "NumPy", "jax": "JAX", "torch": "PyTorch", "torch-compile": "torch.compile"}
SHORTEST_FIT = 100  # Compiling that pays within so many steps pays in any fit.
BY_HAND = (
    "NumPy's gradient is derived by hand. JAX and PyTorch get theirs by autodiff, as they would for any "
    "model."
)


def backend_title(name: str) -> str:
    return TITLES.get(name, name)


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
    value, low, high = (number(x, 3 if 1 <= x < 2 else 2) for x in ratio)
    return f"{value}{unit} ({low} to {high})"
