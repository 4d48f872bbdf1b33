"""The two objectives that are means over q: −ELBO, and the expected energy that Domke (2019) studies."""

from ..energy import ENERGY
from ..reparam import REPARAM
from .objective import Objective

ELBO = Objective("elbo", "the ELBO", (REPARAM,), linear=True)
EXPECTED_ENERGY = Objective("energy", "the expected energy", (ENERGY,), linear=True)
