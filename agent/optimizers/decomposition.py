"""The eigendecomposition of a Kronecker factor, without ever raising."""

from typing import NamedTuple

import numpy as np

# Precision, and what is added to the diagonal as a share of its mean. The addition stays in the
# eigenvalues, as extra damping, until the next decomposition.
_ATTEMPTS = ((np.float32, 0.0), (np.float64, 0.0), (np.float64, 0.01))


class Eigen(NamedTuple):
    values: np.ndarray  # [n], none negative
    vectors: np.ndarray  # [n, n], in columns


def refresh_due(updates: int, interval: int) -> bool:
    """The first factors rest on few samples and age fast: updates 1, 2, 4, 8, ... are due too."""
    return updates % interval == 0 or (updates < interval and updates.bit_count() == 1)


def decompose(factor: np.ndarray) -> tuple[Eigen | None, int]:
    """The decomposition, or None if every attempt failed; and the number that failed."""
    import scipy.linalg  # slow to load, and not needed to read a learner's settings

    for failures, (dtype, shift) in enumerate(_ATTEMPTS):
        with np.errstate(all="ignore"):
            matrix = factor.astype(dtype)
            matrix[np.diag_indices_from(matrix)] += shift * matrix.diagonal().mean()
            try:
                values, vectors = scipy.linalg.eigh(matrix, overwrite_a=True, driver="evd")
            except ValueError:  # LAPACK did not converge, or the input is not finite
                continue
            # Rounding leaves a singular factor with small negative eigenvalues.
            eigen = Eigen(np.maximum(values, 0).astype(np.float32), vectors.astype(np.float32))
        if all(np.isfinite(part).all() for part in eigen):
            return eigen, failures
    return None, len(_ATTEMPTS)
