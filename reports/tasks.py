"""What each task measures, as rows of the table. For every cost, lower is better."""

from collections.abc import Callable, Sequence

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.backend import Backend
from gradnoise.estimators.choosing import usable_backends
from gradnoise.estimators.fitting.objective import Objective
from gradnoise.estimators.setups import Setup
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing import interleave, loop_steps, single_calls, summarize

from .config import QUICK_DRAWS, Config
from .fresh import in_fresh_process
from .measurement import ESTIMATES, Measurement, make_profiler, measure_config
from .problems import prepare
from .table import Row


def perform(task: str, config: Config) -> list[Row]:
    if task == "variance":
        return variance_rows(measure_config(config, timed=False))
    _, setup, _ = prepare(config)
    with limit_threads(config.threads):
        rows = _TASKS[task](config, setup)
    return [{"n": setup.model.n, "d": setup.model.d, "model": setup.model.name} | row for row in rows]


def variance_rows(result: Measurement) -> list[Row]:
    rows = [{"metric": name, **getattr(result, name)._asdict()} for name in ESTIMATES]
    if result.exact:
        rows += [
            {"metric": "exact", "of": of, "value": value} for of, value in result.exact._asdict().items()
        ]
    rows += [{"metric": "bound", **bound._asdict()} for bound in result.bounds]
    if result.bounds_note:
        rows.append({"metric": "no_bounds", "note": result.bounds_note})
    if result.bias:
        rows.append({"metric": "bias_z", "name": result.bias.reference, "value": result.bias.z})
    shared = {name: result.options[name] for name in ("model", "backend")}
    return [shared | {"n": result.n, "d": result.d, "draws": result.draws} | row for row in rows]


def timed_row(metric: str, samples: Sequence[float], backend: str, name: str = "") -> Row:
    estimate = summarize(samples)
    se = estimate.se if len(samples) > 1 else None
    return {
        "metric": metric,
        "name": name,
        "value": estimate.value,
        "se": se,
        "samples": [*samples],
        "backend": backend,
    }


def timing_backend(config: Config, setup: Setup) -> Backend:
    """For `auto`, the backend that is fastest per gradient in a short trial."""
    names = usable_backends(setup.model, config.device, config.backend)
    backends = [find_backend(name, config.dtype, config.device) for name in names]
    if len(backends) == 1:
        return backends[0]
    trial = interleave(
        {backend: single_calls(setup, backend) for backend in backends}, rounds=3, seconds=0.01
    )
    return min(backends, key=lambda backend: min(trial[backend]))


def _time(config: Config, setup: Setup) -> list[Row]:
    backend = timing_backend(config, setup)
    samples = interleave({0: single_calls(setup, backend, config.seed)}, rounds=11)[0]
    return [timed_row("gradient_seconds", samples, backend.name)]


def _loop(config: Config, setup: Setup) -> list[Row]:
    backend = timing_backend(config, setup)
    samples = interleave({0: loop_steps(setup, backend, config.seed)}, rounds=11)[0]
    return [timed_row("step_seconds", samples, backend.name)]


def _throughput(config: Config, setup: Setup) -> list[Row]:
    profiler, draws = make_profiler(config, setup, long_job=True), config.draw_count
    samples = interleave(
        {0: lambda count: [profiler.run(draws, config.seed) for _ in range(count)]}, rounds=5
    )[0]
    return [timed_row("draw_seconds", [sample / draws for sample in samples], profiler.backend.name)]


def _first_gradient(config: Config, setup: Setup) -> list[Row]:
    name = timing_backend(config, setup).name
    repeats = 3 if config.draw_count > QUICK_DRAWS else 2  # each costs seconds
    runs = [in_fresh_process("first-gradient", config.but(backend=name)) for _ in range(repeats)]
    return [timed_row(metric, [run[metric] for run in runs], name) for metric in runs[0]]


def _memory(config: Config, setup: Setup) -> list[Row]:
    name = make_profiler(config, setup).backend.name
    growth = in_fresh_process("memory", config.but(backend=name))
    return [{"metric": metric, "value": value, "backend": name} for metric, value in growth.items()]


def _elbo(config: Config, setup: Setup) -> list[Row]:
    elbo = Objective(setup.model, setup.base).elbo(setup.m, setup.C)
    return [{"metric": "elbo", **elbo._asdict(), "backend": setup.model.backends[0]}]


def _against_peers(task: str) -> "Task":
    def rows(config: Config, setup: Setup) -> list[Row]:
        from .peers.tasks import TASKS

        return TASKS[task](config, setup)

    return rows


Task = Callable[[Config, Setup], list[Row]]
_TASKS: dict[str, Task] = {
    "time": _time,
    "loop": _loop,
    "throughput": _throughput,
    "first-gradient": _first_gradient,
    "memory": _memory,
    "elbo": _elbo,
    **{task: _against_peers(task) for task in ("peers-profile", "peers-gradient")},
}
