"""NumPyro's `SVI`, run by its own `update`. It works on copies, so the user's objects stay as they were."""

import copy
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.infer import init_to_feasible
from numpyro.infer.autoguide import AutoGuide
from numpyro.infer.svi import SVIState
from numpyro.primitives import Messenger

from gradnoise.datasets.errors import InputError

from ...arrays import Array
from ...backends import find_backend
from ..faults.finding import find_fault
from ..faults.records import OF_THE_GUIDE, OF_THE_MODEL, Examiner, Site, program_sites
from ..user_errors import UserCodeFailed, guarded
from .jax import MARK, numbers_for_each, traced
from .jax_examiner import JaxExaminer
from .numpyro import site_log_prob, with_values
from .svi import Svi, Trials, check_given, unusable_value

LOSSES_CHECKED = 16  # The loss itself is computed for one draw in about this many.
_tracing = threading.Lock()  # NumPyro's handlers share one stack


class _Recorder:
    """This stands in for the optimiser. Its state is the parameters, and then their gradient."""

    def init(self, parameters: Any) -> Any:
        return parameters

    def eval_and_update(self, loss: Callable[[Any], Any], parameters: Any, **options: Any) -> Any:
        return jax.value_and_grad(loss, has_aux=True)(parameters)


class NumpyroSvi(Svi):
    library, backends = "NumPyro", ("jax",)
    compiles = True

    def __init__(self, svi: Any, args: Any, kwargs: Any, params: Any, name: str | None) -> None:
        super().__init__(svi, svi.loss, args, kwargs, params, name)
        self.precision = "float64" if jax.config.jax_enable_x64 else "float32"
        self.optimiser, self.svi = svi.optim, copy.copy(svi)
        self.svi.optim = _Recorder()
        inner = svi.guide
        while isinstance(inner, Messenger):
            inner = inner.fn
        if isinstance(inner, AutoGuide) and inner.prototype_trace is None:
            self.svi.guide = copy.deepcopy(svi.guide)  # Its first run would fix its initial values for good.
        with self.context():
            state = self._initial_state(params)
            self.parameters, self.mutable = jax.tree.map(np.asarray, (state.optim_state, state.mutable_state))
            self.hold({name: jax.tree.leaves(x) for name, x in sorted(self.parameters.items())}, params)
            try:
                traced(
                    f"The loss of {self.name}", jax.eval_shape, self._gradient, self.parameters, np.uint32(0)
                )
            except UserCodeFailed:  # NumPyro checks whatever is not being traced, such as data
                with numpyro.validation_enabled(False):
                    self._blame_the_model()
                raise

    def __getstate__(self) -> dict[str, Any]:
        """Compiled functions are made again by the process that needs them."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def backend(self) -> Any:
        return find_backend("jax", self.precision)

    def context(self) -> AbstractContextManager[Any]:
        return self.backend.context()

    def _initial_state(self, params: Mapping[str, Any] | None) -> Any:
        def start(params: Any) -> Any:
            return self.svi.init(jax.random.PRNGKey(0), *self.args, init_params=params, **self.kwargs)

        with numpyro.validation_enabled(False), warnings.catch_warnings(action="ignore"):
            try:
                state = guarded(f"Starting {self.name}", start, None)
            except UserCodeFailed:
                self._blame_the_model()
                raise
            if params is None:
                return state
            given = {name: jax.tree.map(_as_floats, value) for name, value in params.items()}
            usual = jax.eval_shape(self.svi.constrain_fn, state.optim_state)
            check_given(
                given,
                *({name: jax.tree.map(jnp.shape, x) for name, x in each.items()} for each in (given, usual)),
            )
            state = guarded(f"Starting {self.name}", start, given)
            for name, kept in self.svi.constrain_fn(state.optim_state).items():
                pairs = zip(*map(jax.tree.leaves, (kept, given.get(name, kept))), strict=True)
                if not all(np.allclose(x, y, 1e-3, 1e-4) for x, y in pairs):
                    raise unusable_value(name, self.name)
            return state

    def _blame_the_model(self) -> None:
        """Raise the reason why the model fails at a feasible point, if it does."""

        def start(site: Any) -> Any:
            is_subsampled = site["type"] == "plate" and site["value"] is None
            return jnp.arange(site["args"][0]) if is_subsampled else init_to_feasible(site)

        def messages() -> list[Any]:
            model = handlers.substitute(handlers.seed(self.svi.model, 0), substitute_fn=start)
            return [*handlers.trace(model).get_trace(*self.args, **self._all_kwargs).values()]

        try:
            sites = _described(guarded(f"The model of {self.name}", messages), OF_THE_MODEL)
        except UserCodeFailed:  # The caller has the first error, which is the one to show.
            return
        examiner = JaxExaminer(sites, lambda _: [_log_prob(x) for x in with_values(messages())], 0.0)
        if fault := find_fault(examiner, self.named_data):
            raise InputError(fault.message(self.name, "", ""))

    @property
    def _all_kwargs(self) -> dict[str, Any]:
        return self.kwargs | self.static_kwargs

    @cached_property
    def _gradient(self) -> Callable[[Any, Array], tuple[Array, Array]]:
        """It gives the loss too. It is traced once, however many seeds it is later mapped over."""

        def gradient(parameters: Any, seed: Array) -> tuple[Array, Array]:
            state = SVIState(parameters, self.mutable, jax.random.PRNGKey(seed))
            state, loss = self.svi.update(state, *self.args, **self.kwargs)
            return jnp.concatenate([x.ravel() for x in jax.tree.leaves(state.optim_state)]), loss

        return jax.jit(gradient)

    @property
    def _for_each_seed(self) -> Any:
        return jax.vmap(self._gradient, (None, 0))

    @cached_property
    def _on_device(self) -> Any:
        return jax.device_put(self.parameters)

    @cached_property
    def _compiled(self) -> dict[tuple[int, ...], Any]:
        return {}

    @cached_property
    def width(self) -> int:
        with self.context():
            seeds = jax.ShapeDtypeStruct((MARK,), np.uint32)
            return self.d + numbers_for_each(jax.make_jaxpr(self._for_each_seed)(self.parameters, seeds))

    @cached_property
    def thread_safe(self) -> bool:  # type: ignore[override]
        with self.context():
            return bool(self.backend.is_self_contained(self._gradient, self.parameters, np.uint32(0)))

    def gradients(self, seeds: np.ndarray) -> np.ndarray:
        gradients, losses = self.backend.compile(self._for_each_seed)(
            self._on_device, seeds.astype(np.uint32)
        )
        return np.where(np.isfinite(losses)[:, None], gradients, np.nan)

    def sums(self, groups: list[np.ndarray], block: int, most: int) -> list[tuple[np.ndarray, ...]]:
        """Every call has room for the longest group of a profile, so that it is compiled only once."""
        counts = np.zeros(most, np.int32)
        counts[: len(groups)] = [*map(len, groups)]
        room = 1 << int(counts.max()).bit_length()
        seeds = np.zeros((most, room), np.uint32)
        for row, group in zip(seeds, groups, strict=False):
            row[:] = np.resize(group, room)
        arguments = self._on_device, seeds.reshape(most, -1, block), counts
        with _tracing:
            if (shape := arguments[1].shape) not in self._compiled:
                self._compiled[shape] = self.backend.compile(self._sums).lower(*arguments).compile()
        means, squares, norms = (np.asarray(x, float) for x in self._compiled[shape](*arguments))
        return [(means[i], squares[i], norms[i].ravel()[: counts[i]]) for i in range(len(groups))]

    def _sums(self, parameters: Any, seeds: Array, counts: Array) -> tuple[Array, ...]:
        """A loss can be NaN where its gradient is not. It costs as much again, so only some are checked."""
        block = seeds.shape[2]

        def of_group(seeds: Array, count: Array) -> tuple[Array, ...]:
            def add_block(number: Array, sums: tuple[Array, ...]) -> tuple[Array, ...]:
                (mean, squares, norms), g = sums, self._for_each_seed(parameters, seeds[number])[0]
                used = (number * block + jnp.arange(block) < count).astype(g.dtype)[:, None]
                before, added = (number * block).astype(g.dtype), used.sum()
                own = (used * g).sum(0) / added
                shift, share = own - mean, added / (before + added)
                squares += (used * (g - own) ** 2).sum(0) + before * share * shift**2
                return mean + share * shift, squares, norms.at[number].set((g * g).sum(1))

            checked = seeds.ravel()[: min(max(seeds.size // (2 * LOSSES_CHECKED), 1), block)]
            unless_nan = 0 * self._for_each_seed(parameters, checked)[1].sum()
            zeros = jnp.zeros(self.d, self.dtype)
            start = zeros, zeros + unless_nan.astype(self.dtype), jnp.zeros(seeds.shape, self.dtype)
            return jax.lax.fori_loop(0, -(-count // block), add_block, start)

        return jax.lax.map(lambda group: of_group(*group), (seeds, counts))

    def steps(self) -> Callable[[int], np.ndarray]:
        """The loop is compiled, as it is by `svi.run` with no progress bar."""
        svi = copy.copy(self.svi)
        svi.optim = self.optimiser
        start = SVIState(svi.optim.init(self._on_device), self.mutable, jax.random.PRNGKey(0))
        update = self.backend.compile(lambda state: svi.update(state, *self.args, **self.kwargs))

        @jax.jit
        def loop(state: Any, count: int) -> Any:
            loss = jnp.zeros_like(jax.eval_shape(update, state)[1])
            return jax.lax.fori_loop(0, count, lambda _, carry: update(carry[0]), (state, loss))

        return lambda count: np.asarray(self.backend.wait(loop(start, count))[1])

    def _traces(self, parameters: Any, seed: Any) -> tuple[list[Any], list[Any]]:
        """Return the messages of the guide and of the model, for one particle."""
        values = self.svi.constrain_fn(parameters) | (self.mutable or {})
        keys = jax.random.split(jax.random.PRNGKey(seed))
        guide, model = (
            handlers.substitute(handlers.seed(each, key), values)
            for each, key in zip((self.svi.guide, self.svi.model), keys, strict=True)
        )
        drawn = handlers.trace(guide).get_trace(*self.args, **self._all_kwargs)
        scored = handlers.trace(handlers.replay(model, drawn)).get_trace(*self.args, **self._all_kwargs)
        return [*drawn.values()], [*scored.values()]

    def _log_probs(self, parameters: Any, seed: Any) -> list[Array]:
        drawn, scored = self._traces(parameters, seed)
        return [_log_prob(message) for message in with_values(drawn) + with_values(scored)]

    @cached_property
    def _trial(self) -> Any:
        def total(parameters: Any, seed: Array) -> tuple[Array, dict[str, Array]]:
            drawn, scored = self._traces(parameters, seed)
            terms = [site_log_prob(x).sum() for x in drawn + scored if x["type"] == "sample"]
            latents = {
                x["name"]: x["value"] for x in scored if x["type"] == "sample" and not x["is_observed"]
            }
            return sum(terms, 0.0), latents

        def trial(parameters: Any, seed: Array) -> tuple[Array, dict[str, Array]]:
            (value, latents), gradient = jax.value_and_grad(total, has_aux=True)(parameters, seed)
            finite = [jnp.isfinite(x).all() for x in jax.tree.leaves((value, gradient))]
            return ~jnp.array(finite).all(), latents

        return self.backend.compile(jax.vmap(trial, (None, 0)))

    def trials(self, seeds: np.ndarray) -> Trials:
        failed, latents = jax.tree.map(np.asarray, self._trial(self._on_device, seeds.astype(np.uint32)))
        return Trials(failed, latents)

    @contextmanager
    def trial_examiner(self, seed: int) -> Iterator[Examiner]:
        with numpyro.validation_enabled(False):
            drawn, scored = self._traces(self._on_device, seed)
            sites = _described(drawn, OF_THE_GUIDE) + _described(scored, OF_THE_MODEL)
            yield JaxExaminer(sites, lambda parameters: self._log_probs(parameters, seed), self._on_device)


def _as_floats(value: Any) -> Array:
    try:
        return jnp.asarray(value, None if hasattr(value, "dtype") and value.dtype.kind == "f" else float)
    except (TypeError, ValueError):
        raise InputError(f"params must hold numbers or arrays, not {value!r}.") from None


def _log_prob(message: Any) -> Array | None:
    return site_log_prob(message) if message["type"] == "sample" else None


def _described(messages: list[Any], whose: str) -> list[Site]:
    rows = {
        x["name"]: x["value"] for x in messages if x["type"] == "plate" and len(x["value"]) < x["args"][0]
    }
    densities = {x["name"]: site_log_prob(x) for x in messages if x["type"] == "sample"}
    return program_sites(with_values(messages), densities, rows, whose)
