"""The spectral gap of a chain that moves only to its neighbours on a line."""

import math

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from backtilt.risk.markov.systems import EPS


def relaxation_time(up: np.ndarray, down: np.ndarray) -> float:
    """One over the gap, rounded up, from the logarithms of the rates each way across each link. Infinite past 1e280.

    The gap is the square of the least singular value of a bidiagonal matrix. Bisection on its form with a zero
    diagonal finds that to full relative accuracy, however small it is (Demmel and Kahan, 1990).
    """
    logs = np.column_stack([up, down]).ravel() / 2
    level, count = float(np.median(logs)), len(up)
    entries = np.exp(logs - level)
    (root,) = eigvalsh_tridiagonal(np.zeros(2 * count + 1), entries, "i", (count + 1, count + 1), tol=1e-300)
    if not root > 1e-140 * max(1e-150 * entries.max() ** 2, 1):  # LAPACK's least pivot grows with the entries
        return math.inf
    return float(np.exp(-2 * (math.log(root) + level))) * (1 + 16 * EPS * count * (1 + float(np.abs(logs).max())))
