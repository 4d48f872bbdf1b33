import gc
import os

from hypothesis import settings

os.environ["GRADNOISE_OFFLINE"] = "1"
if not os.environ.get("GRADNOISE_SLOW"):
    os.environ["CXX"] = "no-compiler"  # torch.compile would otherwise join every comparison of backends.
    os.environ["PYTENSOR_FLAGS"] = "cxx="  # PyTensor then runs its graphs in Python, and compiles nothing.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The frameworks are imported by now, and every full collection of garbage would walk their objects."""
    gc.freeze()
    gc.set_threshold(50_000)
