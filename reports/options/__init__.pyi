from .names import known_names as known_names
from .names import missing_backends as missing_backends
from .posteriors import POSTERIORS as POSTERIORS
from .preparing import configure as configure
