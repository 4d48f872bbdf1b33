"""A PyTorch model that has failed is watched one operation at a time, to find the one at fault."""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..faults.records import DATA, Operation, Site, in_numpy
from ..user_errors import users_place_below


def without_raising(function: Any) -> Any:
    """A Cholesky factorisation that fails gives NaN, as it does in JAX, so that one draw spoils no other."""
    return _cholesky_or_nan if function is torch.linalg.cholesky else function


def _cholesky_or_nan(matrix: Any, **options: Any) -> Any:
    factor, failures = torch.linalg.cholesky_ex(matrix, **options)
    return factor * torch.where(failures == 0, 1.0, torch.nan).to(factor.dtype)[..., None, None]


class TorchExaminer(TorchFunctionMode):
    """`run` returns the sites, whose densities are computed from the tensors in `leaves`."""

    def __init__(self, run: Callable[[], list[Site]], leaves: list[Any]) -> None:
        super().__init__()
        self.leaves = leaves
        # Each tensor that is not finite is kept beside its origin, so that its identity is not used again.
        self.origins: dict[int, tuple[Any, Operation | None]] = {}
        self.failures: list[tuple[Any, Operation]] = []  # the operations that were given finite numbers
        with torch.enable_grad(), self:
            self.sites = run()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = [x for x in _flat([*args, *(kwargs or {}).values()]) if torch.is_tensor(x)]
        result, name = without_raising(function)(*args, **kwargs or {}), getattr(function, "__name__", "")
        for output in filter(_is_spoiled, _flat([result])):
            if id(output) not in self.origins:
                self.origins[id(output)] = output, self._origin(name.strip("_"), inputs, output)
        return result

    def _origin(self, name: str, inputs: list[Any], output: Any) -> Operation | None:
        if spoiled := [*filter(_is_spoiled, inputs)]:
            same = [
                x
                for x in spoiled
                if x.shape == output.shape and name == "broadcast_tensors" and x.equal(output)
            ]
            return next(filter(None, map(self._of_input, same or spoiled)), None)
        if not output.requires_grad:  # the model's own constant, such as the bound of a support
            return None
        is_elementwise = len(inputs) == 1 and inputs[0].shape == output.shape and "cholesky" not in name
        given = float(inputs[0].detach()[~output.isfinite()][0]) if is_elementwise else None
        place = users_place_below(
            __file__, [(frame.filename, frame.lineno or 0) for frame in traceback.extract_stack()]
        )
        self.failures.append((output, Operation(name, place, given)))
        return self.failures[-1][1]

    def _of_input(self, x: Any) -> Operation | None:
        if id(x) in self.origins:
            return self.origins[id(x)][1]
        return Operation(DATA, given=in_numpy(x)) if x.ndim else None

    def _gradient(self, sites: list[Site], inputs: list[Any]) -> list[Any]:
        terms = [x.log_prob.sum() for x in sites if getattr(x.log_prob, "requires_grad", False)]
        return [*torch.autograd.grad(terms, inputs, retain_graph=True, allow_unused=True)] if terms else []

    def gradient_is_finite(self, count: int) -> bool:
        return not any(map(_is_spoiled, self._gradient(self.sites[:count], self.leaves)))

    def operation(self, site: int, in_gradient: bool) -> Operation | None:
        if not in_gradient:
            return self.origins.get(id(self.sites[site].log_prob), (None, None))[1]
        for output, operation in self.failures:  # the first that this site depends on
            if any(part is not None for part in self._gradient([self.sites[site]], [output])):
                return operation
        return None


def _flat(values: list[Any]) -> list[Any]:
    return [x for value in values for x in (value if isinstance(value, list | tuple) else [value])]


def _is_spoiled(x: Any) -> bool:
    is_dense = torch.is_tensor(x) and x.is_floating_point() and x.layout == torch.strided
    return is_dense and not bool(x.isfinite().all())
