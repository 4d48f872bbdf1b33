"""Which backend profiles a setup soonest."""

from gradnoise.datasets.errors import InputError

from .backends import find_backend, missing
from .models.model import Model
from .profiling import Profiler
from .setups import Setup
from .timing import settle

WORTH_A_TRIAL = 6.0  # seconds of NumPy's time: about what importing and trying the others costs


def usable_backends(model: Model, device: str = "cpu", choice: str = "auto") -> list[str]:
    """The one chosen or, for `auto`, those installed that can run this model on this device, NumPy first."""
    if choice != "auto":
        return [choice]
    reasons = {name: missing(name) or _off_device(name, device) for name in model.backends}
    if all(reasons.values()):
        raise InputError(f"No backend can run {model.name}. {' '.join(filter(None, reasons.values()))}")
    return [name for name, reason in reasons.items() if not reason]


def _off_device(name: str, device: str) -> str | None:
    try:
        if device != "cpu":  # on the CPU there is no need to import the framework
            find_backend(name, device=device)
    except InputError as reason:
        return str(reason)
    return None


def fastest_profiler(setup: Setup, draws: int, dtype: str, device: str, long_job: bool = False) -> Profiler:
    """Found by trial. The choice changes only the time taken: every backend gets the same noise.

    NumPy gets a job that it can finish before the others have started, unless that samples a `long_job`.
    """
    names = usable_backends(setup.model, device)
    trials: list[tuple[float, Profiler]] = []
    for name in names:
        profiler = Profiler(setup, find_backend(name, dtype, device))
        if len(names) == 1:
            return profiler
        if trials or long_job:
            settle()
        trials.append((profiler.seconds_per_draw(draws), profiler))
        if name == "numpy" and not long_job and trials[0][0] * draws < WORTH_A_TRIAL:
            break
    return min(trials, key=lambda trial: trial[0])[1]
