"""Every option of one measurement. The command line, study files and Python all share this list."""

import math
import numbers
from dataclasses import MISSING, dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.datasets.file_options import FileOptions

from .limits import check_limit

QUICK_DRAWS = 1024
FIGURE_FORMATS = ("pdf", "svg", "png")
FILE_OPTIONS = ("separator", "encoding", "header")
MODEL_OPTIONS = (
    *("data", "target", "model", "prior_variance", "noise_variance", "intercept", "standardize", "drop"),
    *("rescale", "rows", "dim", "condition", "data_seed", "groups", *FILE_OPTIONS),
)


def _option(default: Any, kind: type, text: str, least: float | None = None) -> Any:
    return field(default=default, metadata={"kind": kind, "help": text, "least": least})


@dataclass(frozen=True, eq=False)
class Config:
    """A configuration has one value of every option. `data`, `estimator` and `at` may also be objects."""

    data: Any
    target: str | int | None = _option(
        None, str, "The target column: a name, or a position from 0. Default: the last."
    )
    model: str | None = _option(
        None, str, "linear, logistic or poisson. Default: logistic if the target has two values."
    )
    prior_variance: float = _option(1.0, float, "The variance of the Gaussian prior.", 0)
    noise_variance: float = _option(4.0, float, "The variance of linear regression's noise.", 0)
    intercept: bool = _option(True, bool, "Add an intercept as the last coordinate.")
    standardize: bool = _option(False, bool, "Scale each feature to mean 0 and variance 1.")
    drop: tuple[str, ...] = _option((), list, "Leave this column out. May be repeated.")
    separator: str | None = _option(
        None, str, "What separates a file's fields: tab, space or a character. Default: found from the file."
    )
    encoding: str | None = _option(
        None, str, "A text file's encoding, such as windows-1250. Default: found from the file."
    )
    header: int | None = _option(
        None,
        int,
        "The line, or the spreadsheet's row, that names the columns, from 1. 0 says that there is none. "
        "Default: found from the file.",
        0,
    )
    rescale: bool = _option(False, bool, "Work in the coordinates where the curvature is about I.")
    rows: int = _option(1000, int, "Rows of synthetic data.", 1)
    dim: int = _option(16, int, "Dimension of a quadratic or synthetic problem, with any intercept.", 1)
    condition: float = _option(10.0, float, "Condition number of a quadratic or of synthetic features.", 0)
    data_seed: int = _option(0, int, "Seed of synthetic data.", 0)
    groups: int = _option(20, int, "Groups of the hierarchical problem.", 1)
    estimator: Any = _option(
        "reparam",
        str,
        "reparam, energy, stl, score, vargrad, taylor, price, learned, joint, measure-valued, iwae, dreg, "
        "file.py:name, or another library's gradient, such as peer:numpyro.",
    )
    base: str = _option(
        "gaussian", str, "gaussian, uniform, laplace, student-t:NU, rademacher or exponential."
    )
    family: str = _option("dense", str, "dense, triangular, diagonal or low-rank:R.")
    sampling: str = _option(
        "full",
        str,
        "full, uniform, without-replacement, reshuffle, proportional, optimal-scalar or optimal-matrix.",
    )
    batch_size: int = _option(1, int, "Rows in a batch, unless sampling is full.", 1)
    particles: int = _option(1, int, "Draws of the noise in one estimate.", 1)
    noise: str = _option("iid", str, "iid, antithetic or sobol.")
    coordinates: str = _option("plain", str, "plain, log (BlackJAX's) or softplus (NumPyro's and Pyro's).")
    backend: str = _option(
        "auto", str, "auto (the fastest installed for the job), numpy, jax, torch or torch-compile."
    )
    dtype: str = _option("float64", str, "float64, float32 or, on a GPU, tf32.")
    device: str = _option("cpu", str, "cpu or cuda.")
    threads: int | None = _option(None, int, "CPU cores to use. Default: all.", 1)
    at: Any = _option(
        "start",
        str,
        "start, fit, midway between them, adam:N steps into a training run, step:N of proximal SGD, "
        "or an .npz file with m and C (for diagonal, m and s will do; for low-rank, m, s and F).",
    )
    draws: int | None = _option(
        None,
        int,
        "Independent estimates to draw. Default: 10,000, or a cap of 10,000,000 if a precision is given.",
        4,
    )
    precision: float | None = _option(
        None, float, "Draw until the variance's relative standard error is this.", 0
    )
    seed: int = _option(0, int, "Seed of the noise and the batches.", 0)

    def __post_init__(self) -> None:
        for name in OBJECT_FIELDS:
            if isinstance(value := getattr(self, name), PathLike):
                object.__setattr__(self, name, str(value))
        for option in OPTIONS.values():
            if option.name not in OBJECT_FIELDS:
                object.__setattr__(self, option.name, _checked(option, getattr(self, option.name)))
        if self.seed >= 2**31:
            raise InputError(f"seed must be below 2**31, not {self.seed}.")
        object.__setattr__(self, "separator", self.file_options.separator_name)

    @classmethod
    def of(cls, data: Any, **options: Any) -> "Config":
        for name in options:
            if name not in OPTIONS:
                raise unknown_name("option", name, OPTIONS)
        return cls(data, **options)

    def but(self, **changes: Any) -> "Config":
        return replace(self, **changes)

    @property
    def file_options(self) -> FileOptions:
        return FileOptions(self.separator, self.encoding, self.header)

    @property
    def draw_count(self) -> int:
        return self.draws or (10_000_000 if self.precision else 10_000)

    def labels(self) -> dict[str, Any]:
        """Give every option as a JSON scalar, with an object replaced by its name."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        values["target"] = None if self.target is None else str(self.target)
        return (
            values | {name: _label(values[name]) for name in OBJECT_FIELDS} | {"drop": ", ".join(self.drop)}
        )

    def changes(self) -> dict[str, Any]:
        """Give the labels that differ from the defaults."""
        defaults = Config(None).labels()
        return {
            name: label for name, label in self.labels().items() if name == "data" or label != defaults[name]
        }


OPTIONS = {option.name: option for option in fields(Config) if option.default is not MISSING}
MEASURE_ONLY = ("draws", "precision")  # the options that a fit does not have
OBJECT_FIELDS = ("data", "estimator", "at")


def split_reference(text: str) -> tuple[str, str | None]:
    """Split `file.py:name` into its file and its name. Anything else is a file with no name."""
    file, colon, name = text.rpartition(":")
    return (file, name) if colon and file.endswith(".py") else (text, None)


def named_file(text: str) -> Path | None:
    """Find the file that `text` names, alone or as `file.py:name`, if it exists."""
    path = Path(split_reference(text)[0])
    return path if path.is_file() else None


def _label(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | list | dict):
        return str(value.get("name", "given")) if isinstance(value, dict) else "given"
    own = getattr(value, "attrs", None) or getattr(value, "__dict__", {})  # a DataFrame has attrs
    names = own.get("name") or getattr(value, "__name__", None), getattr(type(value), "name", None)
    return next((name for name in names if isinstance(name, str)), type(value).__name__)


def _checked(option: Any, value: Any) -> Any:
    name, kind, least = option.name, option.metadata["kind"], option.metadata["least"]
    if value is None and option.default is None:
        return None
    if kind is list:
        many = isinstance(value, list | tuple)
        return tuple(map(str, value if many else () if value is None else [value]))
    accepted: Any = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if name == "target":
        accepted = str | int
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    if kind is float and not (math.isfinite(value) and value > least):
        raise InputError(f"{name} must be positive and finite, not {value}.")
    if kind is int and value < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    if kind is int:
        check_limit(name, value)
    return kind(value) if kind in (int, float) else value
