"""Each variational family has a file here. `family.py` says what a new one must provide."""

from gradnoise.datasets.errors import unknown_name

from .dense import DENSE
from .diagonal import DIAGONAL
from .family import Family
from .low_rank import LOW_RANK
from .triangular import TRIANGULAR

__all__ = ["DENSE", "DIAGONAL", "FAMILIES", "TRIANGULAR", "Family", "find_family"]

FAMILIES = {family.name: family for family in (DENSE, TRIANGULAR, DIAGONAL, LOW_RANK)}


def find_family(name: str) -> Family:
    """A name may end in a colon and a parameter, as `low-rank:4` does."""
    for known, family in FAMILIES.items():
        kind, takes_parameter, _ = known.partition(":")
        if takes_parameter and name.partition(":")[0] == kind:
            return family.with_parameter(name.partition(":")[2])
        if name == known:
            return family
    raise unknown_name("family", name, FAMILIES)
