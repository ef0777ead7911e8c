"""Inverting a layer's two Kronecker factors, with damping, without ever raising."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# Each retry trades some of the curvature for a better conditioned matrix.
_ATTEMPTS = ((np.float32, 1), (np.float64, 1), (np.float64, 1e2), (np.float64, 1e4))
_BALANCE_LIMIT = 1e4


class Inverses(NamedTuple):
    pair: tuple[np.ndarray, np.ndarray] | None  # of A and G; None if every attempt failed
    failures: int


def damped_inverses(inputs: np.ndarray, outputs: np.ndarray, damping: float) -> Inverses:
    """Factored damping: the inverses of A + pi sqrt(damping) I and G + sqrt(damping) / pi I.

    pi² is the ratio of the factors' mean diagonals (Martens and Grosse 2015, section 6.3).
    """
    balance = _balance(inputs, outputs)
    for failures, (dtype, boost) in enumerate(_ATTEMPTS):
        root = math.sqrt(damping * boost)
        first = _cholesky_inverse(inputs, root * balance, dtype)
        second = _cholesky_inverse(outputs, root / balance, dtype)
        if first is not None and second is not None:
            return Inverses((first, second), failures)
    return Inverses(None, len(_ATTEMPTS))


def _balance(inputs: np.ndarray, outputs: np.ndarray) -> float:
    """pi, bounded, since G is zero for a dead layer or a collapsed policy."""
    with np.errstate(all="ignore"):
        means = [factor.diagonal().mean(dtype=np.float64) for factor in (inputs, outputs)]
        balance = np.sqrt(means[0] / means[1])
    return float(np.clip(np.nan_to_num(balance, nan=1.0), 1 / _BALANCE_LIMIT, _BALANCE_LIMIT))


def _cholesky_inverse(factor: np.ndarray, shift: float, dtype: type) -> np.ndarray | None:
    matrix: np.ndarray = factor.astype(dtype).T  # symmetric, and now in LAPACK's order
    matrix[np.diag_indices_from(matrix)] += shift
    factorize, invert = lapack.get_lapack_funcs(("potrf", "potri"), (matrix,))
    triangle, status = factorize(matrix, overwrite_a=True)
    if status == 0:
        triangle, status = invert(triangle, overwrite_c=True)
    if status != 0:
        return None
    with np.errstate(all="ignore"):
        inverse = np.add(triangle, triangle.T, dtype=np.float32, order="C")
    inverse[np.diag_indices_from(inverse)] /= 2
    return inverse if np.isfinite(inverse).all() else None
