"""An unmodified PyMC model. Its density and gradient are PyMC's own, as its samplers get them."""

import copy
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from gradnoise.datasets.errors import InputError, unknown_name

from ...arrays import Arrays, Shape
from ...batches import Batch
from ...memory_budget import OPTIONAL_AND_SLOW, matrix_fits
from ..faults.finding import Fault
from ..layout import Layout, joined, split
from ..user_errors import UserCodeFailed, describe_failure, guarded
from .density import MOST_DERIVED
from .pointwise import Pointwise
from .probing import probe_points

# For each of our names: PyTensor's mode, and the library that it needs, which is also our extra's name.
MODES = {
    "c": ("CVM", None),
    "numba": ("NUMBA", "numba"),
    "jax": ("JAX", "jax"),
    "pytorch": ("PYTORCH", "torch"),
}
UNCOMPILED = "FAST_COMPILE"
TOLERANCE = 1e-6  # between one mode's gradient and another's, relative to its largest entry


class PymcDensity(Pointwise):
    """z holds PyMC's transformed values, in the order of its free variables."""

    undefined = np.linalg.LinAlgError
    needs_float64 = "is computed by PyMC in float64"
    expected: np.ndarray | None = None  # another mode's results at the probe points, which its own must match

    def __init__(self, model: Any, mode: str | None, name: str | None) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"from_pymc needs a pymc.Model, not a {type(model).__name__}.")
        if mode is not None and mode not in MODES:
            raise unknown_name("PyTensor mode", mode, MODES)
        self.mode, self.name = mode, name or model.name or "model"
        # It keeps a copy, which a later pm.set_data does not change.
        try:
            self.model = cloudpickle.loads(cloudpickle.dumps(model))
        except Exception as error:
            remedy = "Each of its own operations must be picklable, and must have a gradient."
            raise describe_failure(f"Copying {self.name}", error, remedy) from error
        guarded(f"Reading {self.name}", self._refuse_what_is_unsupported)
        self.start = guarded(f"Starting {self.name}", self.model.initial_point, 0)
        self.sites = {self._short(rv.name): self.model.rvs_to_values[rv].name for rv in self.model.free_RVs}
        super().__init__(sum(x.size for x in self.start.values()), name, self.name)

    def _short(self, name: str) -> str:
        """A model that has a name puts it before that of each variable."""
        return name.removeprefix(f"{self.model.name}::")

    def _refuse_what_is_unsupported(self) -> None:
        model = self.model
        if not model.free_RVs:
            raise InputError(
                f"The PyMC model {self.name} has no free variable, so there is nothing to infer."
            )
        for variable in model.free_RVs:
            if (dtype := variable.dtype) in pm.vartypes.discrete_types:
                raise InputError(
                    f"The variable {variable.name!r} of {self.name} is discrete, and q has only continuous "
                    "coordinates. If it is data, observe it. Otherwise sum it out, as pm.Mixture does."
                )
            if dtype != "float64":
                raise InputError(
                    f"The variable {variable.name!r} of {self.name} is in {dtype}. Make the model with "
                    "PyTensor's floatX at its default, float64."
                )
        terms = [*model.basic_RVs, *model.potentials]
        for variable in terms:
            inputs = [variable, model.rvs_to_values.get(variable, variable)]
            if any(x.owner and type(x.owner.op).__name__ == "MinibatchOp" for x in ancestors(inputs)):
                raise InputError(
                    f"The variable {variable.name!r} of {self.name} uses pm.Minibatch, which is not "
                    "supported. Give it all the rows, and no total_size."
                )
        for variable, density in zip(terms, model.logp(terms, sum=False), strict=True):
            if any(isinstance(x.type, RandomType) for x in ancestors([density])):
                raise InputError(
                    f"The density of {variable.name!r} in {self.name} draws random numbers, as a "
                    "pm.Simulator does, so the model has no one density to measure."
                )

    def arrays_in_use(self) -> list[np.ndarray]:
        """PyMC widens float32 data at once. Long fractions that float32 holds exactly give them away."""
        inputs = (x for x in ancestors([self.model.logp()]) if isinstance(x, Constant | SharedVariable))
        found = (x.data if isinstance(x, Constant) else x.get_value(borrow=True) for x in inputs)
        floats = (x for x in found if isinstance(x, np.ndarray) and x.dtype.kind == "f")
        with np.errstate(all="ignore"):
            return [x.astype("f4") for x in floats if (x == x.astype("f4")).all() and (x * 2**10 % 1).any()]

    def __getstate__(self) -> dict[str, Any]:
        """Compiled functions are made again by the process that needs them."""
        return {
            name: x for name, x in vars(self).items() if not name.startswith("_") or name == "_smoothness"
        }

    @property
    def engines(self) -> list[str]:
        return [f"pymc-{mode}" for mode in MODES]

    def on_engine(self, engine: str) -> Self:
        """Return a copy that has compiled nothing yet, and will check its gradient against this one's."""
        other = copy.copy(self)
        other.mode, other.compiled_in_advance = engine.removeprefix("pymc-"), False
        other.expected = self._at_probe_points(self._compiled)
        _refuse_if_missing(other.mode)
        if other.mode == "c" and not _has_blas():
            other.handicap = "PyTensor found no BLAS library here, which slows matrix products in its C mode."
        return other

    def load_compiler(self) -> None:
        if self.mode is None:
            return
        _refuse_if_missing(self.mode)
        if self.mode != "c":
            import_module(f"pytensor.link.{self.mode}.dispatch")
        _has_blas()  # It searches on first use, which is no one mode's cost.

    @property
    def _mode(self) -> str | None:
        return self.mode and MODES[self.mode][0]

    @cached_property
    def _compiled(self) -> Any:
        self.load_compiler()
        try:
            with self.model, _quietly():
                function = self.model.logp_dlogp_function(
                    initial_point=self.start, ravel_inputs=True, mode=self._mode
                )
                function.set_extra_values({})
                function._pytensor_function.trust_input = True  # as PyMC's samplers have it
                found = self._at_probe_points(function)  # Only now do the other modes compile.
        except Exception as error:
            subject = f"Compiling {self.name} in PyTensor's {self.mode or 'default'} mode"
            raise InputError(str(describe_failure(subject, error))) from error
        if self.expected is not None:
            finite = np.isfinite(self.expected).all(1)
            for part in (slice(1), slice(1, None)):  # the density, and the gradient
                own, right = found[finite, part], self.expected[finite, part]
                if not (abs(own - right) <= TOLERANCE * (1 + abs(right).max(1, keepdims=True))).all():
                    raise UserCodeFailed(
                        f"In PyTensor's {self.mode} mode, the density or the gradient of {self.name} is up "
                        f"to {abs(own - right).max():.3g} away from what PyMC gives in the model's own mode."
                    )
        return function

    def _at_probe_points(self, function: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.for_each(lambda z: np.hstack(function(z)), probe_points(self.d)[0], (1 + self.d,))

    def log_density_and_gradient(self, point: np.ndarray) -> tuple[Any, Any]:
        return self._compiled(point)

    def _of_z(self, outputs: list[Any]) -> tuple[list[Any], Any]:
        """Rewrite graphs of the transformed values as graphs of the one vector z, which is also returned."""
        return join_nonshared_inputs(self.start, outputs, self.model.value_vars)

    def _compile(self, inputs: list[Any], outputs: Any, mode: str | None = None) -> Any:
        with self.model, _quietly():
            return pm.compile(inputs, outputs, mode=mode, on_unused_input="ignore", random_seed=0)

    @cached_property
    def _hessian_product(self) -> tuple[list[Any], Any] | None:
        ((log_density,), z), v = self._of_z([self.model.logp()]), pt.vector("v")
        try:
            slope = pt.grad(rewrite_pregrad(log_density), z)
            return [z, v], pt.grad(slope @ v, z, disconnected_inputs="ignore")
        except (NotImplementedError, pytensor.gradient.NullTypeGradError):
            return None

    @cached_property
    def has_hessian(self) -> bool:  # type: ignore[override]
        return matrix_fits(self.d, OPTIONAL_AND_SLOW) and self._hessian_product is not None

    @cached_property
    def _curvature(self) -> Any:
        assert self._hessian_product
        return self._compile(*self._hessian_product, self._mode)

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        pairs = np.concatenate(np.broadcast_arrays(z, v), -1)
        with _quietly():  # Some modes compile at their first call.
            return -self.for_each(lambda x: self._curvature(x[: self.d], x[self.d :]), pairs, (self.d,))

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self.hessian_times(arrays, z[..., None, :], np.eye(self.d), None).mean(1)

    @cached_property
    def dims(self) -> dict[str, list[str]]:  # type: ignore[override]
        """An axis with no name gets the one that ArviZ would give it."""
        named = {self._short(name): dims for name, dims in self.model.named_vars_to_dims.items()}
        return {site: [x or f"{site}_dim_{i}" for i, x in enumerate(dims)] for site, dims in named.items()}

    @cached_property
    def coords(self) -> dict[str, list[Any]]:  # type: ignore[override]
        return {dim: [*labels] for dim, labels in self.model.coords.items() if labels is not None}

    def entry_name(self, site: str, index: Shape) -> str:
        return self._labelled(site, index, self.dims.get(site, []))

    def _labelled(self, name: str, index: Shape, dims: list[str]) -> str:
        labels = [self.coords.get(dim) for dim in dims] + [None] * len(index)
        shown = [str(own[i] if own else i) for i, own in zip(index, labels, strict=False)]
        return f"{name}[{', '.join(shown)}]" if shown else name

    @property
    def layout(self) -> Layout:
        """A coordinate has PyMC's name for the transformed value. A simplex has one fewer than labels."""
        names: list[str] = []
        sites: list[str] = []
        for site, value in self.sites.items():
            shape = self.start[value].shape
            lengths = zip(self.dims.get(site, []), shape, strict=False)
            dims = [dim if len(self.coords.get(dim, ())) == length else "" for dim, length in lengths]
            names += (self._labelled(self._short(value), index, dims) for index in np.ndindex(shape))
            sites += [site] * math.prod(shape)
        return Layout(names, sites)

    def _evaluator(self, variables: list[Any]) -> tuple[Any, dict[str, Shape]]:
        """Return a function of z that gives these variables end to end, and their shapes."""
        values = self.model.replace_rvs_by_values(variables)
        outputs, z = self._of_z([pt.as_tensor(getattr(x, "values", x)) for x in values])
        found = self._compile([z], [x.shape for x in outputs], UNCOMPILED)(np.zeros(self.d))
        shapes = {self._short(x.name): (*map(int, shape),) for x, shape in zip(variables, found, strict=True)}
        return self._compile([z], pt.concatenate([x.ravel() for x in outputs])), shapes

    @cached_property
    def _free(self) -> tuple[Any, dict[str, Shape]]:
        return self._evaluator(self.model.free_RVs)

    @cached_property
    def _with_deterministics(self) -> tuple[Any, dict[str, Shape]]:
        derived = self.model.deterministics
        return self._evaluator([*self.model.free_RVs, *derived]) if derived else self._free

    def _by_site(self, z: np.ndarray, function: Any, shapes: dict[str, Shape]) -> dict[str, np.ndarray]:
        return split(self.for_each(function, z, (sum(map(math.prod, shapes.values())),)), shapes)

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return self._by_site(z, *self._free)

    def draws_by_site(self, z: np.ndarray) -> dict[str, np.ndarray]:
        function, shapes = self._with_deterministics
        fits = len(z) * sum(map(math.prod, shapes.values())) <= MOST_DERIVED
        return self._by_site(z, function, shapes) if fits else self.constrain(z)

    @cached_property
    def _transformed(self) -> Any:
        """A transform may depend on other variables, so all are replaced by their given values together."""
        variables, outputs = self.model.free_RVs, []
        for x in variables:
            transform = self.model.rvs_to_transforms[x]
            value = transform.forward(x, *x.owner.inputs) if transform else x
            outputs.append(pt.as_tensor(getattr(value, "values", value)).ravel())
        given = [x.type() for x in variables]
        flat = pytensor.clone_replace(pt.concatenate(outputs), dict(zip(variables, given, strict=True)))
        return self._compile(given, flat, UNCOMPILED)

    def unconstrain(self, values: dict[str, np.ndarray]) -> np.ndarray:
        shapes = self._free[1]
        flat = joined({site: values[site] for site in shapes})
        return self.for_each(lambda x: self._transformed(*split(x, shapes).values()), flat, (self.d,))

    def fault_at(self, z: np.ndarray) -> Fault:
        """With its checks of parameters left in, PyMC says which one failed."""
        for variable in [*self.model.basic_RVs, *self.model.potentials]:
            (density,), point = self._of_z([self.model.logp([variable], jacobian=False)])
            subject = f"the density of `{self._short(variable.name)}`"
            try:
                with np.errstate(all="ignore"):
                    value = pytensor.function([point], density, UNCOMPILED, on_unused_input="ignore")(z)
            except (ParameterValueError, self.undefined) as error:
                said = str(error).partition("\n")[0].rstrip(".")
                remedy = "Give each variable a prior whose support is what its uses need."
                return Fault(
                    subject, f"PyMC's check of its arguments failed{f': {said}' * bool(said)}.", remedy
                )
            if not np.isfinite(value):
                return Fault(subject)
        return Fault("the gradient", "The density is finite.")


def _refuse_if_missing(mode: str) -> None:
    if (library := MODES[mode][1]) and find_spec(library) is None:
        raise InputError(f"PyTensor's {mode} mode needs {library}. Install the extra gradnoise[{library}].")
    if mode == "c" and not pytensor.config.cxx:
        raise InputError("PyTensor's C mode needs a C++ compiler, such as g++.")


def _has_blas() -> bool:
    with warnings.catch_warnings(action="ignore"):  # The `handicap` says so instead.
        return bool(pytensor.config.blas__ldflags)


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch's compiler logs pages about PyTensor's code, of which a user can change nothing."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            yield
    finally:
        logging.disable(before)
