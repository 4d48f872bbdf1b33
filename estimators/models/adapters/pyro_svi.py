"""Pyro's `SVI`, run by its own loss and step.

Pyro keeps its parameters in a global store, and a network keeps its own. So the user's tensors are lent other
values while a gradient is taken, and are then given back their own values and gradients.
"""

import copy
import random
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.infer import ELBO, SVI
from pyro.infer.autoguide import AutoGuide
from pyro.ops.jit import CompiledFunction
from pyro.poutine.util import site_is_subsample
from pyro.util import get_rng_state, set_rng_state
from torch.distributions import transform_to

from gradnoise.datasets.errors import InputError, InputWarning

from ..faults.finding import find_fault
from ..faults.records import OF_THE_GUIDE, OF_THE_MODEL, Examiner, Site, in_numpy, program_sites
from ..user_errors import UserCodeFailed, guarded
from .pyro import site_log_prob
from .pyro_parameters import MODULE_MARK
from .svi import Svi, Trials, check_given, unusable_value
from .torch import default_dtype, kept_statistics
from .torch_examiner import TorchExaminer

FIRST_RUNS, MOST_RUNS = 4, 2000  # that find the parameters
BASELINE = "__baseline_avg"  # Pyro keeps a running baseline as a parameter, which gets no gradient
INVALID = (ValueError, torch.linalg.LinAlgError)  # what Pyro raises where JAX would give NaN


class PyroSvi(Svi):
    library, backends = "Pyro", ("torch",)

    def __init__(self, svi: Any, args: Any, kwargs: Any, params: Any, name: str | None) -> None:
        loss = getattr(svi.loss, "__self__", svi.loss)
        super().__init__(svi, loss, args, kwargs, params, name)
        self.svi = _detached(svi)
        self.default_dtype, self.validates = (
            torch.get_default_dtype(),
            pyro.distributions.is_validation_enabled(),
        )
        self.store, self.keeps_statistics = pyro.get_param_store().get_state(), True
        self.lent: dict[
            str, tuple[Any, Any]
        ] = {}  # by name: the user's tensor, and the value that it is lent
        with self.context() as norms:
            names = self._find_parameters(loss)
            self.keeps_statistics = bool(norms)
        if isinstance(svi.guide, AutoGuide) and {*svi.guide.parameters()} - {*self.svi.guide.parameters()}:
            message = (
                f"Pyro's store holds other parameters than the guide of {self.name} was trained to. As in "
                "Pyro, the store's are used. To compare guides, call from_svi before you clear the store."
            )
            warnings.warn(message, InputWarning, stacklevel=3)
        given = {str(name).replace(MODULE_MARK, "."): value for name, value in (params or {}).items()}
        self.lent = {name: (self.store["params"][name], self._value(name, given)) for name in names}
        known = {name.replace(MODULE_MARK, "."): () for name in self.store["params"]}
        check_given(given, dict.fromkeys(given, ()), known)
        held = {name.replace(MODULE_MARK, "."): [in_numpy(value)] for name, (_, value) in self.lent.items()}
        self.hold(held, None if params is None else given)

    def __getstate__(self) -> dict[str, Any]:
        """Pickling an autoguide strips it, so that is done to a copy."""
        return vars(self) | {"svi": _detached(self.svi)}

    @contextmanager
    def context(self) -> Iterator[list[Any]]:
        with ExitStack() as stack:
            stack.callback(set_rng_state, get_rng_state())
            state = stack.enter_context(
                pyro.get_param_store().scope({key: {**x} for key, x in self.store.items()})
            )
            stack.enter_context(default_dtype(self.default_dtype))
            stack.enter_context(pyro.validation_enabled(self.validates))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(warnings.catch_warnings(action="ignore"))  # Pyro warns of each NaN
            for tensor, value in self.lent.values():
                stack.callback(_give_back, tensor, tensor.data, tensor.grad)
                tensor.data, tensor.grad = value.clone(), None
            yield stack.enter_context(kept_statistics()) if self.keeps_statistics else []
        if not self.lent:
            self.store = state

    def _find_parameters(self, loss: Any) -> list[str]:
        """Run the guide, the model and the loss, which creates any parameter that the store lacks.

        Some may be used in only some draws, so the runs go on for as long as they keep finding more.
        """
        runs, enough = 0, FIRST_RUNS
        with poutine.trace(param_only=True) as capture, torch.no_grad(), pyro.validation_enabled(False):
            while runs < min(enough, MOST_RUNS):
                known = len(capture.trace.nodes)
                with TorchExaminer(list, []):  # in which a factorisation that fails gives NaN
                    drawn, scored = guarded(f"Running {self.name}", self._traces, runs)
                runs += 1
                enough = FIRST_RUNS * runs if len(capture.trace.nodes) > known else enough
            with suppress(Exception):  # Whatever is wrong with the loss shows at the first gradient.
                _detached(self.svi).loss(self.svi.model, self.svi.guide, *self.args, **self.kwargs)
        subsampled = any(len(x["value"]) < x["fn"].size for x in scored if site_is_subsample(x))
        self.shares_a_batch = subsampled and bool(getattr(loss, "vectorize_particles", False))
        stored = pyro.get_param_store().get_state()["params"]
        for site in (x for x in drawn + scored if x["type"] == "param" and MODULE_MARK in x["name"]):
            if len(site["args"]) > 1 and site["args"][1] is not stored.get(site["name"], site["args"][1]):
                name = site["name"].replace(MODULE_MARK, ".")
                raise InputError(
                    f"Pyro's store holds another tensor for `{name}` than the network's own, so its steps "
                    "would not train that network. Clear the store, or call pyro.module with "
                    "update_module_params=True."
                )
        return [name for name in capture.trace.nodes if name in stored and stored[name].requires_grad]

    def _value(self, name: str, given: Mapping[str, Any]) -> Any:
        """Return a parameter's unconstrained value, in a tensor of its own."""
        own, shown = self.store["params"][name].detach(), name.replace(MODULE_MARK, ".")
        if shown not in given:
            return own.clone()
        constraint = self.store["constraints"][name]
        try:
            value = torch.as_tensor(given[shown]).detach().to(own)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"params must hold numbers or tensors, not {given[shown]!r}.") from None
        usual = transform_to(constraint)(own)
        check_given({shown: value}, {shown: tuple(value.shape)}, {shown: tuple(usual.shape)})
        if not constraint.check(value).all():
            raise unusable_value(shown, self.name)
        # A simplex has many unconstrained values, so one that has not changed is kept as it is.
        return own.clone() if torch.equal(value, usual) else transform_to(constraint).inv(value).clone()

    def gradients(self, seeds: np.ndarray) -> np.ndarray:
        found = np.empty((len(seeds), self.d))
        for row, seed in zip(found, seeds.tolist(), strict=True):
            try:
                row[:] = guarded(f"The loss of {self.name}", self._gradient, seed)
            except UserCodeFailed as error:
                if not isinstance(error.__cause__, INVALID) or not self._can_fail_numerically:
                    raise
                row[:] = np.nan
        return found

    @cached_property
    def _can_fail_numerically(self) -> bool:
        """Pyro raises a ValueError for a wrong shape too, which is no NaN to be explained."""
        starts = range(0, 4096, 16)
        return any(self.trials(np.arange(start, start + 16)).failed.any() for start in starts)

    def _gradient(self, seed: int) -> np.ndarray:
        _seed(seed)
        pyro.clear_param_store()  # A running baseline is in the store, and is held fixed as any state is.
        pyro.get_param_store().set_state(self.store)
        for tensor, _ in self.lent.values():
            tensor.grad = None
        with poutine.trace(param_only=True) as capture:
            loss = self.svi.loss_and_grads(self.svi.model, self.svi.guide, *self.args, **self.kwargs)
        for name, site in capture.trace.nodes.items():
            if name not in self.lent and site["value"].requires_grad and not name.startswith(BASELINE):
                site["value"].unconstrained().grad = None
                raise InputError(
                    f"{self.name} uses the parameter `{name}` in only a few of its draws, so its gradient "
                    "has no fixed length. Call pyro.param on it at the start of the guide."
                )
        parts = [torch.zeros_like(x) if x.grad is None else x.grad.to_dense() for x, _ in self.lent.values()]
        total = sum(map(float, loss if isinstance(loss, tuple) else [loss]))
        return in_numpy(torch.cat([part.reshape(-1) for part in parts])) + 0 * total

    def load_compiler(self) -> None:
        """PyTorch imports its compiler when the first optimiser is made, even if nothing is compiled."""
        torch.optim.SGD([torch.zeros(1)])

    def steps(self) -> Callable[[int], np.ndarray]:
        def steps(count: int) -> np.ndarray:
            _seed(0)
            for _ in range(count):
                loss = guarded(f"A step of {self.name}", lambda: svi.step(*self.args, **self.kwargs))
            return np.asarray(loss)

        svi = _detached(self.svi)
        return steps

    def _traces(self, seed: int) -> tuple[list[Any], list[Any]]:
        """Return the messages of the guide and of the model, for one particle."""
        _seed(seed)
        if isinstance(guide := self.svi.guide, poutine.guide.GuideMessenger):  # it runs the model itself
            guide(*self.args, **self.kwargs)
            scored, drawn = guide.get_traces()
        else:
            drawn = poutine.trace(guide).get_trace(*self.args, **self.kwargs)
            scored = poutine.trace(poutine.replay(self.svi.model, drawn)).get_trace(*self.args, **self.kwargs)
        messages = (
            [x for x in each.nodes.values() if x["type"] in ("sample", "param")] for each in (drawn, scored)
        )
        return next(messages), next(messages)

    def _examined(self, seed: int) -> TorchExaminer:
        def run() -> list[Site]:
            drawn, scored = self._traces(seed)
            return _described(drawn, OF_THE_GUIDE) + _described(scored, OF_THE_MODEL)

        with pyro.validation_enabled(False):
            return TorchExaminer(run, [tensor for tensor, _ in self.lent.values()])

    def trials(self, seeds: np.ndarray) -> Trials:
        failed, latents = [], []
        for seed in seeds.tolist():
            fails, values = guarded(f"Running {self.name}", self._trial, seed)
            failed.append(fails)
            latents.append(values)
        always = [
            site
            for site, x in latents[0].items()
            if all(np.shape(each.get(site)) == x.shape and site in each for each in latents)
        ]
        return Trials(np.array(failed), {site: np.array([each[site] for each in latents]) for site in always})

    def _trial(self, seed: int) -> tuple[bool, dict[str, np.ndarray]]:
        """Only a draw that Pyro refuses is examined, because that is slow."""
        try:
            drawn, scored = self._traces(seed)
            total: Any = sum(site_log_prob(x).sum() for x in drawn + scored if _is_scored(x))
        except INVALID:
            examiner = self._examined(seed)
            latents = [x for x in examiner.sites if x.log_prob is not None and not x.observed]
            values = {
                x.name: x.value for x in latents if x.value is not None and x.title.startswith(OF_THE_MODEL)
            }
            return find_fault(examiner, ()) is not None, values
        gradient = torch.autograd.grad(total, [tensor for tensor, _ in self.lent.values()], allow_unused=True)
        fails = not all(x.to_dense().isfinite().all() for x in (total, *gradient) if x is not None)
        return fails, {
            x["name"]: in_numpy(x["value"]) for x in scored if _is_scored(x) and not x["is_observed"]
        }

    @contextmanager
    def trial_examiner(self, seed: int) -> Iterator[Examiner]:
        yield self._examined(seed)


def _seed(seed: int) -> None:
    """A guide may pick its batch with any of the three generators that Pyro itself seeds."""
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def _give_back(tensor: Any, data: Any, gradient: Any) -> None:
    tensor.data, tensor.grad = data, gradient


def _is_scored(message: Any) -> bool:
    is_sample = message["type"] == "sample" and not site_is_subsample(message)
    return is_sample and not message["infer"].get("_deterministic")


def _described(messages: list[Any], whose: str) -> list[Site]:
    plates = [x for x in messages if site_is_subsample(x)]
    rows = {x["name"]: x["value"] for x in plates if len(x["value"]) < x["fn"].size}
    densities = {x["name"]: site_log_prob(x) for x in messages if _is_scored(x)}
    return program_sites([x for x in messages if not site_is_subsample(x)], densities, rows, whose)


def _detached(svi: Any) -> Any:
    """Return a copy that shares the user's tensors, with an optimiser that has no history."""
    svi = copy.copy(svi)
    svi.optim = copy.copy(svi.optim)
    svi.optim.optim_objs, svi.optim.grad_clip, svi.optim._state_waiting_to_be_consumed = {}, {}, {}
    if isinstance(elbo := getattr(svi.loss, "__self__", None), ELBO):  # It keeps what it compiles or guesses.
        twin = copy.copy(elbo)
        vars(twin).update({key: None for key, x in vars(elbo).items() if isinstance(x, CompiledFunction)})
        svi.loss = getattr(twin, svi.loss.__name__)
        if getattr(svi.loss_and_grads, "__self__", None) is elbo:
            svi.loss_and_grads = twin.loss_and_grads
        elif svi.loss_and_grads.__module__ == SVI.__module__:
            svi.loss_and_grads = SVI(svi.model, svi.guide, svi.optim, svi.loss).loss_and_grads
    if isinstance(svi.guide, AutoGuide):  # its first run gives it parameters, and fixes their initial values
        svi.guide = _sharing_tensors(svi.guide)
        for part in [*svi.guide.modules()][1:]:
            if isinstance(part, AutoGuide):
                part._update_master(weakref.ref(svi.guide))
    return svi


def _sharing_tensors(module: Any) -> Any:
    """`copy` cannot be used, because an autoguide that is asked for its state forgets its model."""
    twin = object.__new__(type(module))
    vars(twin).update({key: x.copy() if isinstance(x, dict) else x for key, x in vars(module).items()})
    twin._modules.update({key: _sharing_tensors(x) for key, x in module._modules.items() if x is not None})
    return twin
