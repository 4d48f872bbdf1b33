"""The joint control variate (Wang, Geffner and Domke 2024), against noise from the rows and from u together.

As each epoch begins it saves q and the gradient on all the rows at q's mean. From the part in m it
subtracts the batch's gradient, linearised at the saved mean, and adds that term's known mean back.
"""

from ..arrays import Arrays
from .rule import Draws, Estimator, Terms


def snapshot(draws: Draws) -> Arrays:
    return {"m": draws.m, "C": draws.C, "gradient": draws.gradient(draws.location)[0, 0]}


def terms(draws: Draws) -> Terms:
    saved, g = draws.state, draws.gradient_at_z
    step = draws.family.apply(draws.xp, saved["C"], draws.u.mean(1)[:, None])
    control = draws.linearised_gradient(draws.xp.broadcast_to(saved["m"], step.shape), step)
    return Terms(g - (control - saved["gradient"]), g, entropy=1.0)


JOINT = Estimator(
    "joint",
    terms,
    ("entropy", "hessian-vector"),
    init=snapshot,
    update=snapshot,
    update_every="epoch",
    for_batches=True,
)
