"""Two entrants that compute no gradient, and show what the machine could do at best."""

import numpy as np

from gradnoise.estimators.backends.backend import Backend
from gradnoise.estimators.models.regression import Regression
from gradnoise.estimators.setup import Setup

from ...results.schema import FLOOR, OURS, Row
from ..rows import timed_row
from ..turn import CALL, DRAW, STEP, Entrant

PRODUCTS = "products"
SIDE = 1536  # of the square matrices whose product gives the machine's rate


def floor_entrant(setup: Setup, dtype: str) -> Entrant:
    """The floor does a gradient's three matrix products in NumPy, and writes a d × d output once.

    A step also subtracts that output from C. It is a yardstick and not a bound, because it skips none of a
    triangle's zeros, and XLA need not write the gradient of a step at all.
    """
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

    return Entrant("numpy", {CALL: gradients, STEP: steps}, name=FLOOR)


def product_entrant(model: Regression, backend: Backend) -> Entrant:
    """Its time is what one draw's 4Nd + 4d² operations would take at the rate of a large matrix product."""
    with backend.context():
        A, B = (backend.put(x) for x in np.random.default_rng(0).normal(size=(2, SIDE, SIDE)))

    def work(count: int) -> None:
        with backend.context():
            for _ in range(count):
                backend.wait(A @ B)

    return Entrant(
        backend.name, {DRAW: work}, name=PRODUCTS, units=2 * SIDE**3 / (4 * model.d * (model.n + model.d))
    )


def with_product_share(rows: list[Row]) -> list[Row]:
    """Replace the time of the products by the share of their rate that our profiler reached."""
    by_name = {row.get("name"): row for row in rows}
    if not (products := by_name.get(PRODUCTS)):
        return rows
    ours, others = by_name[OURS], [row for row in rows if row is not products]
    share = timed_row("product_share", [products["value"] / seconds for seconds in ours["samples"]])
    return [*others, ours | share | {"name": "", "note": ""}]
