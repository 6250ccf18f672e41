"""Checks of the potential itself: that it rises far away, and that it obeys the constants stated for it."""

import math

import numpy as np

from backtilt.samplers import frames
from backtilt.samplers.chains import Bench, shown

NOT_NORMALISABLE = "exp(−V) does not seem to be normalisable: check the potential's sign, and that it confines."
_DOUBLINGS = range(3, 31)
_KRYLOV = 20
#: Sampling error refutes a stated bound only past this many standard errors.
_SURE = 6.0


def probe(bench: Bench, draws: np.ndarray) -> str | None:
    """Look along rays for a potential that fails to rise, and for low places that no chain reached."""
    points, random = draws[:, -1], bench.run.generator()
    chains, dim = points.shape
    typical, scales = np.median(bench.programs.evaluate(points.copy())[0]), draws.std(axis=(0, 1))
    axes = np.zeros((chains, dim))
    axes[np.arange(chains), np.argsort(-scales)[np.arange(chains) // 2 % dim]] = (-1) ** np.arange(chains)
    oblique = random.standard_normal((chains, dim))
    oblique /= np.abs(oblique).max(axis=1, keepdims=True)
    for doubling in reversed(_DOUBLINGS):
        for rays in axes, oblique:
            far = points + 2 ** (doubling + random.random((chains, 1))) * scales * rays
            rise = bench.programs.evaluate(far)[0] - typical
            rise = np.where(np.isfinite(rise), rise, np.inf)
            place = far[np.argmin(rise)]
            # Along a line, a density that falls no faster than 1/r has infinite mass.
            if doubling == _DOUBLINGS[-1] and rise.min() < 1.1 * doubling * math.log(2):
                return (
                    f"the potential has hardly risen, or has fallen, as far out as {shown(place)}. {NOT_NORMALISABLE}"
                )
            if rise.min() < 0 and ((place < draws.min(axis=(0, 1))) | (place > draws.max(axis=(0, 1)))).any():
                return (
                    f"the potential at {shown(place)} is as low as where the chains are, but none went there. "
                    "Sample each well apart and weigh them, or temper the potential."
                )
    return None


def false_curvature(bench: Bench, draws: np.ndarray) -> list[str]:
    """The stated bound on the Hessian that the curvature at some of these draws refutes."""
    lowest, highest = bench.target.hessian_range
    if (lowest, highest) == (-math.inf, math.inf):
        return []
    chains, length = np.arange(len(draws)), draws.shape[1]
    farthest = np.argmax(np.sum((draws - draws.mean(axis=(0, 1))) ** 2, axis=2), axis=1)
    places = [draws[chains, index] for index in (farthest, *np.linspace(0, length - 1, 3).astype(int))]
    reach = 1e-2 * float(draws.std(axis=(0, 1)).min())
    met = np.concatenate([_curvatures(bench, points, reach) for points in places])
    slack = 1e-6 * (largest := np.abs(met).max())
    if largest > highest + slack:
        return [f"The stated smoothness, {highest:g}, is false: a curvature of {largest:.6g} was met."]
    if met.min() < lowest - slack:
        return [f"The stated convexity, {lowest:g}, is false: a curvature of {met.min():.6g} was met."]
    return []


def false_poincare(draws: np.ndarray, poincare: float) -> list[str]:
    if not exceeds(variances := frames.widest(draws)[1], poincare):
        return []
    return [
        f"The Poincaré constant, {poincare:g}, is false: along one direction the variance is {variances.mean():.3g}."
    ]


def exceeds(by_chain: np.ndarray, bound: float) -> bool:
    """Whether the mean of independent chains' figures is surely above the bound."""
    error = by_chain.std(ddof=1) / math.sqrt(len(by_chain))
    return bool(by_chain.mean() - _SURE * (1 + 10 / len(by_chain)) * error > bound)


def _curvatures(bench: Bench, points: np.ndarray, reach: float) -> np.ndarray:
    """The curvature over a short chord at each point, along its softest and its stiffest direction, by Lanczos.

    Random directions would show only the mean eigenvalue. A chord's curvature is an average of the Hessian's, so it
    obeys the stated bounds however rough the directions are.
    """
    base, random = bench.programs.evaluate(points)[1], bench.run.generator()

    def times_hessian(unit: np.ndarray) -> np.ndarray:
        change = bench.programs.evaluate(points + reach * unit)[1] - base
        return np.where(np.isfinite(change), change / reach, 0)

    size = min(points.shape[1], _KRYLOV)
    basis, images = np.zeros((2, len(points), size, points.shape[1]))
    vector = random.standard_normal(points.shape)
    for index in range(size):
        # The noise keeps the basis growing once the space that the Hessian spans is exhausted.
        vector = _normalised(vector) + 1e-8 * random.standard_normal(points.shape)
        for _ in range(2):
            vector = vector - np.einsum("ckd,ck->cd", basis, np.einsum("ckd,cd->ck", basis, vector))
        basis[:, index] = _normalised(vector)
        images[:, index] = vector = times_hessian(basis[:, index])
    projected = basis @ images.swapaxes(1, 2)
    ritz = np.linalg.eigh(projected + projected.swapaxes(1, 2))[1].swapaxes(1, 2) @ basis
    return np.concatenate([np.sum(ritz[:, end] * times_hessian(ritz[:, end]), axis=1) for end in (0, -1)])


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def unreached(pilot_ends: np.ndarray, draws: np.ndarray) -> str | None:
    """Whether scattered chains settled somewhere that chains from the user's start never came near."""
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    outside = (np.abs(pilot_ends - (low + high) / 2) > high - low).any(axis=1)
    if not outside.any():
        return None
    return (
        f"scattered chains settled near {shown(pilot_ends[outside][0])}, where no chain from the given start went. "
        "Give a start that covers every well, or none."
    )
