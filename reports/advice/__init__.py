"""Which estimator, particles, batch and backend to use: predicted from the variance, confirmed by a race."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
