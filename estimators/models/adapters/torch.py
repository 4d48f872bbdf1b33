"""A PyTorch log density, vectorised with vmap where it can be and called in a loop where it cannot."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from gradnoise.datasets.errors import InputError, InputWarning

from ...arrays import Array, Arrays, Ops
from ...backends import find_backend
from ...backends.backend import Backend
from ...batches import Batch
from ..evaluation import Evaluator
from ..faults.records import Examiner
from ..user_errors import UserCodeFailed, guarded
from .density import Differentiated
from .probing import check_repeats, probe_points
from .records import Constants
from .torch_examiner import TorchExaminer, without_raising

DESCRIBING = ("__get__", "__len__", "dim", "numel", "size")  # these read no values
ASSIGNING = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__")


@contextmanager
def kept_statistics() -> Iterator[list[Any]]:
    """Keep every batch norm in training mode from updating its running statistics, and list those met.

    Its output does not depend on them.
    """
    norms: list[Any] = []

    def keep(module: Any, inputs: Any) -> None:
        if module.training and getattr(module, "track_running_stats", False):
            module.track_running_stats = False
            norms.append(module)

    try:
        with register_module_forward_pre_hook(keep):
            yield norms
    finally:
        for module in norms:
            module.track_running_stats = True


class CastTensors(TorchFunctionMode):
    """Brings every tensor that an operation meets to one dtype and device, and notes if any had to be.

    Left alone, PyTorch refuses a float32 matrix times a float64 vector, and rounds a float64 scalar
    times a float32 vector to float32. Inside it a batch norm also has its `kept_statistics`.
    """

    def __init__(self, dtype: Any, device: Any) -> None:
        super().__init__()
        self.dtype, self.device, self.needed, self.largest = dtype, device, False, 0
        self.undo = ExitStack()
        self.data: dict[int, Any] = {}  # the tensors that had to be, other than weights, by their identity

    def __enter__(self) -> Self:
        self.norms = self.undo.enter_context(kept_statistics())
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        self.needed |= bool(self.norms)
        self.undo.close()

    def _cast(self, x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(self._cast, x))
        if not isinstance(x, torch.Tensor):
            return x
        dtype = self.dtype if x.is_floating_point() else x.dtype
        if x.dtype == dtype and x.device == self.device:
            return x
        self.needed = True
        if not x.requires_grad and not isinstance(x, torch.nn.Parameter):
            self.data[id(x)] = x
        return x.to(self.device, dtype)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in DESCRIBING:
            return function(*args, **kwargs)
        kwargs = {key: self._cast(value) for key, value in kwargs.items()}
        if name in ASSIGNING or (
            name.endswith("_") and not name.endswith("__")
        ):  # a copy would lose the write
            return function(*args[:1], *self._cast(args[1:]), **kwargs)
        result = self._cast(without_raising(function)(*self._cast(args), **kwargs))
        if isinstance(result, torch.Tensor) and result.requires_grad:
            self.largest = max(self.largest, result.numel())
        return result


@contextmanager
def default_dtype(dtype: Any) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class TorchDensity(Differentiated):
    backends = ("torch",)
    vectorised = False  # whether torch.func has been seen to transform its energy
    can_fail_to_factorise = False  # If so, it runs in `CastTensors`, where that gives NaN and no error.

    @cached_property
    def native(self) -> set[tuple[Any, Any]]:
        """The dtypes and devices in which the model has been seen to need no conversions."""
        return set()

    @contextmanager
    def unvalidated(self) -> Iterator[None]:
        """Argument checks branch on values, which vmap cannot follow. A bad value shows as NaN instead."""
        distribution = torch.distributions.Distribution
        before = distribution._validate_args
        distribution.set_default_validate_args(False)
        try:
            yield
        finally:
            distribution.set_default_validate_args(before)

    def map(self, function: Callable[..., Array], *args: Array) -> Array:
        if self.vectorised and len(args[0]) > 1:
            return torch.func.vmap(function)(*args)
        return torch.stack([function(*entries) for entries in zip(*args, strict=True)])

    def call(self, function: Callable[..., Any], z: Array, *data: Array) -> Array:
        value = guarded(f"The model {self.name}", function, z, *data)
        if not torch.is_tensor(value):
            raise InputError(
                f"The model {self.name} must return a tensor computed from z, not {type(value).__name__}."
            )
        return value

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        if torch.compiler.is_compiling():  # only a portable model is, and its data come in the right dtype
            return super().energy(xp, arrays, z, batch)
        try:
            with self._converting(z):
                return super().energy(xp, arrays, z, batch)
        except UserCodeFailed as error:
            if self.can_fail_to_factorise or not isinstance(error.__cause__, torch.linalg.LinAlgError):
                raise
        self.can_fail_to_factorise = True
        return self.energy(xp, arrays, z, batch)

    def examiner(self, backend: Backend, arrays: Arrays, z: np.ndarray) -> Examiner:
        point = backend.put(z.copy()).requires_grad_()
        with self._examining():
            return TorchExaminer(lambda: self.sites_at(backend.xp, arrays, point), [point])

    @contextmanager
    def _examining(self) -> Iterator[None]:
        cast = CastTensors(torch.float64, torch.device("cpu"))
        with torch.random.fork_rng(devices=[]), default_dtype(torch.float64), self.unvalidated(), cast:
            yield

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        with self._converting(z), torch.no_grad():
            return super().row_energies(xp, arrays, z)

    @contextmanager
    def _converting(self, z: Array) -> Iterator[None]:
        """Run the model in the dtype of z and on its device."""
        key = z.dtype, z.device
        is_native = key in self.native and not self.can_fail_to_factorise
        mode: AbstractContextManager[Any] = nullcontext() if is_native else CastTensors(*key)
        with default_dtype(z.dtype), self.unvalidated(), mode:
            yield
        # A model that branches on z may meet other constants at the next point.
        if isinstance(mode, CastTensors) and not mode.needed and self.vectorised:
            self.native.add(key)

    def hessian_on(self, backend: Backend, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        if self.vectorised:
            return super().hessian_on(backend, arrays, z, batch)

        def of_estimate(s: int) -> Array:
            rows = batch and Batch(batch.rows[s], batch.weights[s])
            return torch.autograd.functional.hessian(
                lambda shift: self.energy(backend.xp, arrays, z[s] + shift, rows).mean(), 0 * z[s, 0]
            )

        return torch.stack([of_estimate(s) for s in range(len(z))])

    def at_each(self, function: Callable[..., Any], z: np.ndarray) -> list[np.ndarray]:
        with self._examining():
            return super().at_each(function, z)

    def checked(self, constants: Constants | None) -> Self:
        with torch.random.fork_rng(devices=[]):  # a model that is refused for drawing has drawn by then
            return self._checked(constants)

    def _checked(self, constants: Constants | None) -> Self:
        backend = find_backend("torch")
        with backend.context():
            arrays, z = backend.put(self.arrays), backend.put(probe_points(self.d)[0])
            random_state = torch.get_rng_state()
            alone = guarded(f"Differentiating {self.name}", self.gradient_on, backend, arrays, z, None)
            if not torch.equal(random_state, torch.get_rng_state()):  # it may only draw an initial value
                check_repeats(Evaluator(self, 1))
            self.vectorised = True
            try:
                together = self.gradient_on(backend, arrays, z, None)
                self.vectorised = bool(torch.allclose(alone, together, equal_nan=True))
            except (InputError, RuntimeError):
                self.vectorised = False
        if not self.vectorised:
            self.native.clear()
        super().checked(constants)
        if not self.vectorised:
            message = (
                f"torch.func.vmap cannot run {self.name}, so it is called at one point at a time, "
                "which is much slower. Branches on z, .item() and writes in place are the usual causes."
            )
            warnings.warn(message, InputWarning, stacklevel=4)
        return self

    def _watch_one_point(self) -> CastTensors:
        backend = find_backend("torch")
        with backend.context(), torch.random.fork_rng(devices=[]):
            z = backend.put(np.full((1, self.d), 0.1)).requires_grad_()
            with default_dtype(z.dtype), self.unvalidated(), CastTensors(z.dtype, z.device) as mode:
                super().energy(backend.xp, backend.put(self.arrays), z, None)
        return mode

    @cached_property
    def width(self) -> int:
        """From the largest tensor that the energy of one point makes."""
        return self.d + max(self._watch_one_point().largest, self.n)

    def arrays_in_use(self) -> list[np.ndarray]:
        found = [x for x in self._watch_one_point().data.values() if x.dtype == torch.float32]
        dense = (x if x.layout == torch.strided else x.to_sparse().coalesce().values() for x in found)
        return [*super().arrays_in_use(), *(x.cpu().numpy() for x in dense)]
