from .advising import STAGES as STAGES
from .advising import advise_within as advise_within
