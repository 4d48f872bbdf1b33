"""The comparisons. All sides take turns in one process, and a wrong answer from any fails the cell."""

import math
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.backends.backend import Backend
from gradnoise.estimators.bounds.exact import true_gradient
from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.models.likelihoods.logistic import Logistic
from gradnoise.estimators.profiling.profiler import Profile, Profiler
from gradnoise.estimators.rules.reparam import REPARAM
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.sampler import TimedGradient, Workload, calibrate, interleave, seconds_each
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import DIAGONAL, TRIANGULAR

from ...options.config import Config
from ...results.schema import FLOOR, OURS, Row
from ..measuring import make_profiler
from ..rows import fused_note, timed_row
from .floor import floors
from .peer import LogisticProblem, Peer

LARGEST_BLOCK = 2**25  # numbers in a peer's block of gradient matrices
LARGE = 256  # the dimension from which a floor is timed. Below it, calls cost more than memory does
SIGMAS = 6.0
SAMPLE = 0.25  # seconds


def _peers(config: Config, setup: Setup) -> Iterator[tuple[Peer, Backend, TimedGradient]]:
    if absent := [name for name in ("numpyro", "blackjax", "pyro") if find_spec(name) is None]:
        raise InputError(f"The comparison needs {', '.join(absent)}. Install the extra gradnoise[peers].")
    model = setup.model
    choices = setup.estimator, setup.base, setup.family, setup.noise, setup.coordinates
    usual = choices == (REPARAM, GAUSSIAN, TRIANGULAR, "iid", "plain") and setup.sampling in (
        "full",
        "uniform",
    )
    if not (usual and isinstance(model, Logistic) and model.prior.is_isotropic):
        raise InputError(
            "The peers are compared on logistic regression with reparam, a Gaussian base, the triangular "
            "family, and the full batch or uniform sampling."
        )
    batch = setup.batch_size if setup.sampler else None
    problem = LogisticProblem(model.n, model.d, math.sqrt(config.prior_variance), setup.particles, batch)
    for library in ("jax", "torch"):
        backend = find_backend(library, config.dtype, config.device)
        for make in import_module(f".in_{library}", __package__).PEERS:
            peer = make(problem)
            with backend.context():
                data = backend.put({"X": model.X, "y": np.zeros(model.n)})
                point = backend.put(setup.m), backend.put(peer.pack(setup.C))
            yield (
                peer,
                backend,
                TimedGradient(backend, peer.gradient, point, data, setup.small_matrices_only, setup.family),
            )


def _own_program(config: Config, setup: Setup) -> tuple[Peer, Backend, TimedGradient] | None:
    """The one peer of a user's NumPyro model, or None for any other model."""
    if not (isinstance(model := setup.model, Program) and model.library == "NumPyro"):
        return None
    choices = setup.estimator, setup.base, setup.noise, setup.coordinates, setup.sampling, setup.particles
    usual = choices == (REPARAM, GAUSSIAN, "iid", "plain", "full", 1) and setup.family in (
        TRIANGULAR,
        DIAGONAL,
    )
    if not usual or model.least_batch < model.n:
        raise InputError(
            "A NumPyro model is compared with reparam, one particle, a Gaussian base, the triangular or "
            "diagonal family, and the full batch, with no subsample_size."
        )
    backend = find_backend("jax", config.dtype, config.device)
    peer = import_module(".in_numpyro", __package__).own_model(model)
    with backend.context():
        point = backend.put(setup.m), backend.put(setup.packed)
    return (
        peer,
        backend,
        TimedGradient(backend, peer.gradient, point, None, setup.small_matrices_only, setup.family),
    )


def one_gradient(config: Config, setup: Setup) -> list[Row]:
    """`--backend torch-compile` adds that variant to ours."""
    names = ["numpy", "jax", "torch"] if config.device == "cpu" else ["jax", "torch"]
    if config.backend == "torch-compile":
        names.append("torch-compile")
    sides: dict[str, tuple[TimedGradient, Peer | None]] = {
        p.name: (side, p) for p, _, side in _peers(config, setup)
    }
    ours = {
        name: (TimedGradient.of(setup, find_backend(name, config.dtype, config.device)), None)
        for name in names
    }
    sides = ours | sides
    reference = Profiler(setup, sides[names[0]][0].backend).run(1024, config.seed)
    for name, (side, peer) in sides.items():
        _check_gradients(name, side, peer, setup, reference)
    works = {
        (metric, name): make(side)
        for metric, make in (
            ("gradient_seconds", TimedGradient.single_calls),
            ("step_seconds", TimedGradient.loop_steps),
        )
        for name, (side, _) in sides.items()
    }
    backends = {name: side.backend.name for name, (side, _) in sides.items()} | {FLOOR: "numpy"}
    if config.device == "cpu" and setup.model.d >= LARGE:
        works |= {(metric, FLOOR): work for metric, work in floors(setup, config.dtype).items()}
    samples = interleave(works, rounds=25, seconds=0.03)
    return [timed_row(metric, times, backends[name], name) for (metric, name), times in samples.items()]


def _check_gradients(
    name: str, side: TimedGradient, peer: Peer | None, setup: Setup, reference: Profile
) -> None:
    """A side's mean must be the exact gradient, and its variance ours, within sampling error."""
    count, backend = 48, side.backend
    truth = true_gradient(setup)
    assert truth is not None
    factors = peer.to_plain(setup.C) if peer and peer.to_plain else 1.0
    target = truth[0], peer.entries(truth[1]) if peer else truth[1]
    total, squares = [np.zeros_like(part) for part in target], 0.0
    with backend.context():
        call = side.call()
        for _ in range(count):
            g, G = map(backend.get, call())
            for running, error in zip(total, (g - target[0], G * factors - target[1]), strict=True):
                running += error
                squares += float(np.vdot(error, error))
    for error, variance in zip(total, (reference.variance_m, reference.variance_C), strict=True):
        if np.linalg.norm(error) > SIGMAS * math.sqrt(count * variance.value):
            raise RuntimeError(f"{name}'s mean gradient is not the exact one.")
    spread = reference.variance.se * math.sqrt(reference.draws / count + 1)
    if abs(squares / count - reference.variance.value) > SIGMAS * spread:
        raise RuntimeError(
            f"{name}'s variance is {squares / count:.4g}, and ours {reference.variance.value:.4g}."
        )


def profiling(config: Config, setup: Setup) -> list[Row]:
    program = _own_program(config, setup)
    rivals = [program] if program else list(_peers(config, setup))
    draws, profiler = config.draw_count, make_profiler(config, setup, long_job=True)
    while profiler.seconds_per_draw(draws) * draws < SAMPLE:  # the peers' samples are as long
        draws *= 4
    profile = profiler.run(draws, config.seed)
    works: dict[str, Workload] = {
        OURS: lambda count: [profiler.run(draws, config.seed) for _ in range(count)]
    }
    sizes, backends = {OURS: draws}, {OURS: profiler.backend.name}
    for peer, backend, side in rivals:
        sizes[peer.name], works[peer.name] = _tuned(peer, side, setup)
        backends[peer.name] = backend.name
        _check_profile(peer.name, works[peer.name], sizes[peer.name], profile)
    full = setup.sampler is None and not program
    products = {
        "product": _products(
            profiler.backend if config.device != "cpu" else find_backend("numpy", config.dtype)
        )
    }
    samples = interleave(works | products if full else works, rounds=7, seconds=SAMPLE)
    rows = [
        timed_row("draw_seconds", [t / sizes[name] for t in samples[name]], backends[name], name)
        for name in works
    ]
    rows[0] |= fused_note(profiler)
    for row in rows[1:]:
        row["note"] = f"blocks of {sizes[row['name']]}"
    if full:
        n, d = setup.model.n, setup.model.d
        rate = 2 * PRODUCT**3 / np.array(samples["product"])
        share = (4 * n * d + 4 * d * d) * draws / np.array(samples[OURS]) / np.median(rate)
        rows.append(timed_row("product_share", share.tolist(), backends[OURS]) | {"samples": None})
    return rows


PRODUCT = 1536  # the side of the square matrices whose product gives the machine's rate


def _products(backend: Backend) -> Workload:
    with backend.context():
        A, B = (backend.put(x) for x in np.random.default_rng(0).normal(size=(2, PRODUCT, PRODUCT)))

    def work(count: int) -> None:
        with backend.context():
            for _ in range(count):
                backend.wait(A @ B)

    return work


def _blocks(peer: Peer, side: TimedGradient, setup: Setup, size: int) -> Workload:
    """vmap(grad) with the reduction inside the compiled function. Only the last block is awaited."""
    backend = side.backend

    def accumulate(random: Any, sums: tuple[Any, ...], m: Any, scale: Any, data: Any, factors: Any) -> Any:
        g, G = peer.block(size, random, m, scale, data)
        G = (G if factors is None else G * factors).reshape(size, -1)
        norms = (g * g).sum(1) + backend.xp.einsum("ij,ij->i", G, G)
        new = g.sum(0), G.sum(0), norms.sum(), (norms * norms).sum()
        return tuple(old + part for old, part in zip(sums, new, strict=True))

    with backend.context():
        call = backend.seeded(accumulate, 0)
        factors = backend.put(peer.to_plain(setup.C)) if peer.to_plain else None
        zeros = tuple(
            backend.put(np.zeros(shape)) for shape in (setup.model.d, peer.pack(setup.packed).size, (), ())
        )

    def work(count: int) -> Any:
        with side.context():
            sums = zeros
            for _ in range(count):
                sums = call(sums, *side.point, side.data, factors)
            return [backend.get(part) for part in sums]

    return work


def _tuned(peer: Peer, side: TimedGradient, setup: Setup) -> tuple[int, Workload]:
    """The fastest block size, among the powers of four and then by doubling and halving."""
    tried: dict[int, tuple[float, Workload]] = {}

    numbers = setup.packed.size

    def attempt(*sizes: int) -> int:
        for size in sizes:
            if size >= 1 and size not in tried and size * numbers <= max(LARGEST_BLOCK, numbers):
                work = _blocks(peer, side, setup, size)
                count = calibrate(work, 0.04)
                tried[size] = min(seconds_each(work, count) for _ in range(3)) / size, work
        return min(tried, key=lambda size: tried[size][0])

    best = attempt(*(4**power for power in range(0 if setup.model.d > 256 else 2, 6)))
    while (better := attempt(best // 2, best * 2)) != best and better <= 8192:
        best = better
    return best, tried[best][1]


def _check_profile(name: str, work: Workload, size: int, profile: Profile) -> None:
    count = max(calibrate(work, 0.3), math.ceil(512 / size))
    g, G, norms, squares = (part / (count * size) for part in work(count))
    error = math.sqrt(max(squares - norms**2, 0) / (count * size))
    for what, theirs, ours in (
        ("squared norm", norms, profile.esn),
        ("variance", norms - g @ g - G @ G, profile.variance),
    ):
        if not abs(theirs - ours.value) <= SIGMAS * math.hypot(error, ours.se):
            raise RuntimeError(f"{name}'s {what} is {theirs:.5g}, and ours {ours.value:.5g}.")
