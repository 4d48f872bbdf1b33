"""The built-in estimators, one to a file."""

from .energy import ENERGY
from .price import PRICE
from .reparam import REPARAM
from .score import SCORE
from .stl import STL
from .taylor import TAYLOR
from .vargrad import VARGRAD

ESTIMATORS = {rule.name: rule for rule in (REPARAM, ENERGY, STL, SCORE, VARGRAD, TAYLOR, PRICE)}
