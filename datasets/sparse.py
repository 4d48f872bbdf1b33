"""When a matrix is better kept sparse, and the one form that a sparse matrix takes.

SciPy is not imported here, since --help loads this file. Whoever made a sparse matrix has imported it.
"""

import sys
from typing import Any

import numpy as np

_MOST_FEATURES_KEPT_DENSE = 512
_VALUES_FOR_EACH_NONZERO = 20


def sparse_pays(rows: int, features: int, nonzeros: int) -> bool:
    """Whether there are more than 512 features, and at most 5% of the values are not zero."""
    return features > _MOST_FEATURES_KEPT_DENSE and _VALUES_FOR_EACH_NONZERO * nonzeros <= rows * features


def is_sparse(value: Any) -> bool:
    """Whether `value` is a SciPy sparse matrix or array."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def canonical(matrix: Any) -> Any:
    """A sparse matrix as a float64 `csr_array` with sorted indices, no duplicates and no stored zeros.

    `matrix` is never changed. The result shares its memory if it has that form already.
    """
    result = sys.modules["scipy.sparse"].csr_array(matrix)
    if not (result.has_canonical_format and result.data.all()):
        result = result.copy()
        result.sum_duplicates()
        result.eliminate_zeros()
    return result.astype(np.float64, copy=False)


def side_by_side(left: Any, right: Any) -> Any:
    """The columns of a sparse matrix and then those of a dense one, as a `csr_array`."""
    sparse = sys.modules["scipy.sparse"]
    return sparse.hstack([left, sparse.csr_array(right)], format="csr")
