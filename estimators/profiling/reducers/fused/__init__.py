"""The profile of logistic regression as one compiled loop, if the optional Numba is installed.

It has the same noise as every backend, and gives the same moments to within rounding.
"""

import warnings
from importlib import import_module
from importlib.util import find_spec

from gradnoise.datasets.errors import InputWarning

from ....models.likelihoods.logistic import Logistic
from ....rules.energy import ENERGY
from ....rules.reparam import REPARAM
from ....setup import Setup
from ....variational.families import DENSE, DIAGONAL, TRIANGULAR
from ..reducer import Reducer

NUMBA = "numba"


def can_fuse(setup: Setup, dtype: str, device: str) -> bool:
    model = setup.model
    return (
        isinstance(model, Logistic)
        and not model.matrix_free
        and model.offset is None
        and model.prior.is_isotropic
        and setup.estimator in (REPARAM, ENERGY)
        and setup.family in (DENSE, TRIANGULAR, DIAGONAL)
        and (setup.particles, setup.coordinates, dtype, device) == (1, "plain", "float64", "cpu")
        and find_spec(NUMBA) is not None
    )


def fused_reducer(setup: Setup) -> Reducer | None:
    """Return None if Numba cannot be used, as when it is older than NumPy or has no folder for its cache."""
    try:
        module = import_module(".reducer", __name__)
    except (ImportError, RuntimeError) as error:
        message = f"Numba is installed but cannot be used, so this profile is made without it: {error}"
        warnings.warn(message, InputWarning, stacklevel=2)
        return None
    return module.FusedReducer(setup)
