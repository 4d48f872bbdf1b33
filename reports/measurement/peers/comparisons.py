"""The entrants of the two comparisons with the peers. A wrong answer from any of them fails the cell."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.arrays import Array
from gradnoise.estimators.models.regression import Regression
from gradnoise.estimators.profiling.moments import Scatter
from gradnoise.estimators.rules.reparam import REPARAM
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.sources import source_for
from gradnoise.estimators.sources.peer import Peer
from gradnoise.estimators.sources.peers import find_peer, peer_titles
from gradnoise.estimators.sources.source import Source
from gradnoise.estimators.timing.backend_choice import usable_backends
from gradnoise.estimators.timing.output_check import GROUP, Reference
from gradnoise.estimators.timing.sampler import Workload, calibrate, seconds_each
from gradnoise.estimators.timing.workloads import stepping_context

from ...options.config import Config
from ...results.schema import OURS
from ..entrants import bare_entrant, profiles
from ..turn import CALL, DRAW, STEP, Entrant, Turn
from .yardsticks import floor_entrant, product_entrant

LARGEST_BLOCK = 2**25  # numbers in a peer's block of gradient matrices
LARGE = 256  # the dimension from which a floor is timed. Below it, calls cost more than memory does
FEWEST_GROUPS = 8  # of a peer's blocks that are checked


def one_gradient(config: Config, setup: Setup, turn: Turn) -> list[Entrant]:
    """Time a call and a step of each peer, and of each of our backends. `torch-compile` joins if asked."""
    sides: dict[str, Source] = {peer.setup.estimator.name: peer for peer in _peers(config, setup, turn)}
    names = usable_backends(setup.model, config.device) + ["torch-compile"] * (
        config.backend == "torch-compile"
    )
    sides = {name: source_for(setup, turn.backend(name, config)) for name in names} | sides
    entrants = [
        replace(bare_entrant(side, config.seed, (CALL, STEP)), name=name) for name, side in sides.items()
    ]
    has_floor = config.device == "cpu" and isinstance(setup.model, Regression) and setup.model.d >= LARGE
    return entrants + ([floor_entrant(setup, config.dtype)] if has_floor else [])


def profiling(config: Config, setup: Setup, turn: Turn) -> list[Entrant]:
    """Time our profiler, and each peer's own way to reduce many gradients to their moments."""
    peers, (ours,) = _peers(config, setup, turn), profiles(config, setup, turn)
    entrants = [replace(ours, name=OURS), *(_in_blocks(peer, turn) for peer in peers)]
    if setup.sampler is None and isinstance(setup.model, Regression):
        backend = turn.backend("numpy" if config.device == "cpu" else ours.backend, config)
        entrants.append(product_entrant(setup.model, backend))
    return entrants


def _peers(config: Config, setup: Setup, turn: Turn) -> list[Peer]:
    """Return all the peers that can run this setup, with those of one framework together."""
    if setup.estimator is not REPARAM or setup.coordinates != "plain":
        raise InputError("The peers are compared with reparam, in plain coordinates.")
    peers, reasons = [], []
    for name in peer_titles():
        try:
            estimator = find_peer(name)
            peer = source_for(setup.but(estimator=estimator), turn.backend(estimator.framework, config))
        except InputError as reason:
            reasons.append(str(reason))
        else:
            assert isinstance(peer, Peer)
            peers.append(peer)
    if not peers:
        raise InputError(" ".join(dict.fromkeys(reasons)))
    return sorted(peers, key=lambda peer: (peer.backend.name, peer.setup.estimator.name))


class PeerSums(NamedTuple):
    """These are the sums of a peer's gradients, and of their squared norms."""

    m: Array
    scale: Array
    squares_m: Array
    squares_scale: Array


def _in_blocks(peer: Peer, turn: Turn) -> Entrant:
    name, blocks_of = peer.setup.estimator.name, cache(lambda size: _blocks(peer, size))
    size = turn.settled(f"block of {name}", lambda: _fastest_size(peer.setup, blocks_of))
    work, blocks = blocks_of(size), math.ceil(GROUP / size)

    def groups(count: int) -> Iterator[list[Scatter]]:
        for _ in range(count):
            sums = work(blocks)
            with peer.context():
                in_C = peer.backend.get(peer.laid_out_as_C(peer.backend.put(sums.scale)))
            in_C = in_C.reshape(peer.setup.packed.shape)
            yield [
                _scatter(blocks * size, sums.m, sums.squares_m),
                _scatter(blocks * size, in_C, sums.squares_scale),
            ]

    def check(reference: Reference) -> None:
        reference.check_groups(
            f"a block of {name}", groups(max(reference.draws // (blocks * size), FEWEST_GROUPS))
        )

    return Entrant(peer.name, {DRAW: work}, check, name=name, note=f"blocks of {size}", units=size)


def _scatter(count: int, total: np.ndarray, squares: float) -> Scatter:
    """A peer keeps no sum for each row, so all the rows are given an equal share."""
    deviations = squares - float(np.vdot(total, total)) / count
    return Scatter(count, total / count, np.full(len(total), deviations / len(total)))


def _blocks(peer: Peer, size: int) -> Workload:
    """This is vmap(grad) with the reduction inside the compiled function. Only the last block is awaited."""
    backend = peer.backend

    def accumulate(random: Any, sums: PeerSums, m: Array, scale: Array, data: Any, factors: Any) -> PeerSums:
        g, G = peer.native_block(size, random, m, scale, data)
        G = (G if factors is None else G * factors).reshape(size, -1)
        new = g.sum(0), G.sum(0), (g * g).sum(), backend.xp.einsum("ij,ij->i", G, G).sum()
        return PeerSums(*(old + part for old, part in zip(sums, new, strict=True)))

    with peer.context():
        call, (m, scale), data = backend.seeded(accumulate, 0), peer.native_point, peer.data
        factors = peer.chain_factors(backend.put(peer.setup.packed))
        zeros = PeerSums(
            *(backend.put(np.zeros(shape)) for shape in (len(m), math.prod(scale.shape), (), ()))
        )

    def work(count: int) -> PeerSums:
        with stepping_context(peer):
            sums = zeros
            for _ in range(count):
                sums = call(sums, m, scale, data, factors)
            return PeerSums(*map(backend.get, sums))

    return work


def _fastest_size(setup: Setup, blocks_of: Any) -> int:
    """Search for the fastest block size among the powers of four, and then by doubling and halving."""
    seconds: dict[int, float] = {}
    numbers = setup.packed.size

    def best_after(*sizes: int) -> int:
        for size in sizes:
            if size >= 1 and size not in seconds and size * numbers <= max(LARGEST_BLOCK, numbers):
                count = calibrate(work := blocks_of(size), 0.04)
                seconds[size] = min(seconds_each(work, count) for _ in range(3)) / size
        return min(seconds, key=seconds.__getitem__)

    best = best_after(*(4**power for power in range(0 if setup.model.d > 256 else 2, 6)))
    while (better := best_after(best // 2, best * 2)) != best and better <= 8192:
        best = better
    return best
