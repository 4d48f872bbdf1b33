"""A rule's gradients reduced on its own backend, with no matrix for each draw where none is needed."""

from ...arrays import Array, Arrays, Ops, dot_each, flatten
from ...batches import Batch
from ...gradients import is_number
from ...rules.rule import Terms
from ...sources.rule import RuleSource, shared_entropy
from ...sources.source import Inputs
from ...variational.families import Family
from ..moments import Scatter
from .reducer import Reducer, Sums, mean_and_squares


class CompiledReducer(Reducer):
    source: RuleSource

    def __init__(self, source: RuleSource) -> None:
        super().__init__(source)
        xp, setup = source.backend.xp, source.setup

        def reduce(fixed: Arrays, u: Array, batch: Batch | None) -> tuple[Array, ...]:
            terms, u = source.terms(fixed, u, batch)
            g, shares_matrix = source.in_m(terms), terms.matrix is None or len(terms.matrix) == 1
            if setup.uses_factors and terms.outer is not None and shares_matrix:
                mean, squares, norms = _factored(xp, setup.family, terms, u, fixed["entropy"])
            else:
                G = source.in_C(fixed, terms, u)
                (mean, squares), norms = mean_and_squares(xp, G), dot_each(xp, G, G)
            return *mean_and_squares(xp, g), mean, squares, shared_entropy(terms), norms + dot_each(xp, g, g)

        self.reduce = source.backend.compile(reduce)

    def block_sums(self, inputs: Inputs) -> Sums:
        m, m_squares, C, C_squares, entropy, norms = self.source.evaluate(self.reduce, inputs)
        count = len(inputs.values)
        return Sums(Scatter(count, m, m_squares), Scatter(count, C, C_squares), float(entropy), norms)


def _factored(xp: Ops, family: Family, terms: Terms, u: Array, entropy: Array) -> tuple[Array, ...]:
    """Return the mean gradient in C, its rows' summed squared deviations, and each gradient's squared norm.

    The deviations are the sum of squares less the mean's share. That is safe, because v uᵀ varies with u.
    """
    count, particles, _ = u.shape
    v = terms.outer if particles == 1 else terms.outer / particles
    total = family.outer(xp, flatten(v), flatten(u))
    norms, by_row = family.outer_norm(xp, v, u)
    if not is_number(terms.entropy):
        weights = terms.entropy.mean(1)
        overlaps, sizes = (v * family.apply(xp, entropy, u)).sum(1), xp.row_dots(entropy, entropy)
        norms = norms + weights * (weights * sizes.sum() - 2 * overlaps.sum(1))
        by_row = by_row + (weights @ weights) * sizes - 2 * (weights @ overlaps)
        total = total - weights.sum() * entropy
    total /= count
    mean = total if terms.matrix is None else total + terms.matrix[0]
    return mean, by_row - count * xp.row_dots(total, total), norms
