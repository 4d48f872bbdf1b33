"""The built-in estimators, one to a file. An objective brings its own."""

from .energy import ENERGY
from .joint import JOINT
from .learned import LEARNED
from .measure_valued import MEASURE_VALUED
from .objectives import OBJECTIVES
from .price import PRICE
from .reparam import REPARAM
from .rule import Estimator
from .score import SCORE
from .stl import STL
from .taylor import TAYLOR
from .vargrad import VARGRAD

_RULES = (REPARAM, ENERGY, STL, SCORE, VARGRAD, TAYLOR, PRICE, LEARNED, JOINT, MEASURE_VALUED)
_REFERENCES = [rule for objective in OBJECTIVES.values() for rule in objective.references]
ESTIMATORS = {rule.name: rule for rule in (*_RULES, *_REFERENCES)}


def is_built_in(estimator: Estimator) -> bool:
    return ESTIMATORS.get(estimator.name) is estimator
