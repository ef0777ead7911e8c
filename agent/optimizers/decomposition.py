"""Eigendecomposing the matrices of K-FAC and SOAP. It retries on failure, and never raises."""

from typing import NamedTuple

import numpy as np

# `decompose` tries each (precision, shift) in turn. It adds shift x the mean diagonal entry to the
# matrix's diagonal, which acts as extra damping until the next decomposition.
_ATTEMPTS = ((np.float32, 0.0), (np.float64, 0.0), (np.float64, 0.01))


class Eigen(NamedTuple):
    values: np.ndarray  # [n], none negative
    vectors: np.ndarray  # [n, n], in columns


def refresh_due(updates: int, interval: int) -> bool:
    """Whether costly statistics are due: every `interval` updates, and early on after 1, 2, 4..."""
    return updates % interval == 0 or (updates < interval and updates.bit_count() == 1)


def decompose(factor: np.ndarray) -> tuple[Eigen | None, int]:
    """Returns the decomposition, or None if every attempt failed; and how many attempts failed."""
    import scipy.linalg  # slow to load, and not needed to read a learner's settings

    for failures, (dtype, shift) in enumerate(_ATTEMPTS):
        with np.errstate(all="ignore"):
            matrix = factor.astype(dtype)
            matrix[np.diag_indices_from(matrix)] += shift * matrix.diagonal().mean()
            try:
                values, vectors = scipy.linalg.eigh(matrix, overwrite_a=True, driver="evd")
            except ValueError:  # LAPACK did not converge, or the input is not finite
                continue
            # Rounding can make an eigenvalue of 0 slightly negative.
            eigen = Eigen(np.maximum(values, 0).astype(np.float32), vectors.astype(np.float32))
        if all(np.isfinite(part).all() for part in eigen):
            return eigen, failures
    return None, len(_ATTEMPTS)
