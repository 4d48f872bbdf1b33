"""The floor under one gradient: its three matrix products, and one write of its d × d output, in NumPy.

It is a yardstick and not a bound. It skips none of a triangle's zeros, and XLA need not write the gradient
of a step at all.
"""

import numpy as np

from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.sampler import Workload


def floors(setup: Setup, dtype: str) -> dict[str, Workload]:
    """By metric. A step also subtracts the output from C, in place."""
    X = setup.model.arrays["X"][: setup.batch_size if setup.sampler else None].astype(dtype)
    u = np.random.default_rng(0).standard_normal((setup.particles, setup.model.d)).astype(dtype)
    C, out = setup.C.astype(dtype), np.empty(setup.C.shape, dtype)

    def gradients(count: int) -> None:
        for _ in range(count):
            ((u @ C.T) @ X.T) @ X
            out.fill(1e-12)

    def steps(count: int) -> None:
        for _ in range(count):
            gradients(1)
            np.subtract(C, out, out=C)

    return {"gradient_seconds": gradients, "step_seconds": steps}
