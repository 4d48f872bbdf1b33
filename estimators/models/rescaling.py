"""A regression in the coordinates where its Hessian is at most I."""

from dataclasses import dataclass

import numpy as np

from .regression import Prior, Regression


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A regression in the coordinates y = M^½ (z − z̄), where its Hessian is at most I."""

    model: Regression
    center: np.ndarray
    inverse_root: np.ndarray  # M^−½

    def restore(self, m: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The location and scale in z of the q that has (m, C) in y. Both have the same KL divergence."""
        return self.center + self.inverse_root @ m, self.inverse_root @ C


def rescale(model: Regression) -> Rescaled:
    spectrum, basis = np.linalg.eigh(model.largest_hessian)
    spectrum = np.maximum(spectrum, model.prior.spectrum[0])
    root, center = np.sqrt(spectrum), model.smoothness.center
    A = (basis / root) @ basis.T
    prior = Prior(
        A @ model.prior.matrix @ A,
        (basis * root) @ (basis.T @ (model.prior.center - center)),
        model.prior.constant + float(np.log(root).sum()),
    )
    return Rescaled(model.with_parts(model.X @ A, model.predictor(center), prior), center, A)
