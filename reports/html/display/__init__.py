"""These modules turn each kind of result into sentences, tables and pages.

A result is data, and hands itself to this package when it is printed or written. So the results' classes are
imported here for their types only.
"""

import lazy_loader

# __init__.pyi lists the modules. Each is imported on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
