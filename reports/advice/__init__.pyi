from .advising import STAGES as STAGES
from .advising import advise_within as advise_within
from .explain import as_text as as_text
from .explain import tables as tables
