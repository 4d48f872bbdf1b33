"""A rule's gradients reduced on its own backend, with no matrix for each draw where none is needed."""

from functools import partial

from ...arrays import Array, Arrays, Ops, flatten
from ...batches import Batch
from ...gradients import is_number
from ...rules.rule import Terms
from ...sources.rule import RuleSource, shared_entropy
from ...sources.source import Inputs
from ...variational.families import Family
from .reducer import Reducer, Sums, mean_and_squares, scaled, squared_norms, sums_of


class CompiledReducer(Reducer):
    source: RuleSource

    def __init__(self, source: RuleSource) -> None:
        super().__init__(source)
        xp, setup = source.backend.xp, source.setup

        def reduce(fixed: Arrays, u: Array, batch: Batch | None, roots: Array = None) -> tuple[Array, ...]:
            terms, u = source.terms(fixed, u, batch)
            g, shares_matrix = source.in_m(terms), terms.matrix is None or len(terms.matrix) == 1
            if setup.uses_factors and terms.outer is not None and shares_matrix:
                mean, squares, norms = _factored(xp, setup.family, terms, u, fixed["entropy"], roots)
            else:
                G = source.in_C(fixed, terms, u)
                (mean, squares), norms = mean_and_squares(xp, G, roots), squared_norms(xp, G, roots)
            norms = norms + squared_norms(xp, g, roots)
            sums = *mean_and_squares(xp, g, roots), mean, squares, shared_entropy(terms), norms
            return sums if roots is None else (*sums, g)

        self.reduce = source.backend.compile(reduce)

    def block_sums(self, inputs: Inputs) -> Sums:
        return sums_of(inputs, partial(self.source.evaluate, self.reduce, inputs))


def _factored(
    xp: Ops, family: Family, terms: Terms, u: Array, entropy: Array, roots: Array | None
) -> tuple[Array, ...]:
    """Return the mean gradient in C, its rows' summed squared deviations, and each gradient's squared norm.

    The deviations are the sum of squares less the mean's share. That is safe, because v uᵀ varies with u.
    """
    particles, weight = u.shape[1], len(u) if roots is None else 1
    v = scaled(terms.outer if particles == 1 else terms.outer / particles, roots)
    total = family.outer(xp, flatten(scaled(v, roots)), flatten(u))
    norms, by_row = family.outer_norm(xp, v, u)
    if not is_number(terms.entropy):
        factors = scaled(terms.entropy.mean(1), roots)
        overlaps, sizes = (v * family.apply(xp, entropy, u)).sum(1), xp.row_dots(entropy, entropy)
        norms = norms + factors * (factors * sizes.sum() - 2 * overlaps.sum(1))
        by_row = by_row + (factors @ factors) * sizes - 2 * (factors @ overlaps)
        total = total - scaled(factors, roots).sum() * entropy
    total /= weight
    mean = total if terms.matrix is None else total + terms.matrix[0]
    return mean, by_row - weight * xp.row_dots(total, total), norms
