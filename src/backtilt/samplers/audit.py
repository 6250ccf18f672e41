"""Checks of the potential itself: that it rises far away, and that it obeys the constants stated for it."""

import math

import numpy as np

from backtilt.samplers.chains import Bench, shown

NOT_NORMALISABLE = "exp(−V) does not seem to be normalisable: check the potential's sign, and that it confines."
_DOUBLINGS = range(3, 31)
_KRYLOV = 20


def probe(bench: Bench, draws: np.ndarray) -> str | None:
    """Look along rays for a potential that fails to rise, and for low places that no chain reached."""
    points, random = draws[:, -1], bench.run.generator()
    chains, dim = points.shape
    # In many dimensions V differs more between chains than along a ray, so each ray is held to its own start too.
    own, scales = bench.programs.evaluate(points.copy())[0], draws.std(axis=(0, 1))
    typical, lowest, highest = np.minimum(own, np.median(own)), draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    axes = np.zeros((chains, dim))
    axes[np.arange(chains), np.argsort(-scales)[np.arange(chains) // 2 % dim]] = (-1) ** np.arange(chains)
    oblique = random.standard_normal((chains, dim))
    oblique /= np.abs(oblique).max(axis=1, keepdims=True)
    for doubling in reversed(_DOUBLINGS):
        for rays in (axes, oblique) * (8 if dim == 1 else 1):  # on a line, closer points can find any well
            far = points + 2 ** (doubling + random.random((chains, 1))) * scales * rays
            rise = bench.programs.evaluate(far)[0] - typical
            rise = np.where(np.isfinite(rise), rise, np.inf)
            place = far[np.argmin(rise)]
            # Along a line, a density that falls no faster than 1/r has infinite mass.
            if doubling == _DOUBLINGS[-1] and rise.min() < 1.1 * doubling * math.log(2):
                return (
                    f"the potential has hardly risen, or has fallen, as far out as {shown(place)}. {NOT_NORMALISABLE}"
                )
            if rise.min() < 0 and ((place < lowest) | (place > highest)).any():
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
    slack = (1e-6 + 16 * math.ulp(np.abs(places).max()) / reach) * (largest := np.abs(met).max(initial=0))
    if largest > highest + slack:
        return [f"The stated smoothness, {highest:g}, is false: a curvature of {largest:.6g} was met."]
    if met.min(initial=math.inf) < lowest - slack:
        return [f"The stated convexity, {lowest:g}, is false: a curvature of {met.min():.6g} was met."]
    return []


def _curvatures(bench: Bench, points: np.ndarray, reach: float) -> np.ndarray:
    """The curvature over a short chord at each point, along its softest and its stiffest direction, by Lanczos.

    Random directions would show only the mean eigenvalue. A chord's curvature is an average of the Hessian's, so it
    obeys the stated bounds however rough the directions are.
    """
    base, random = bench.programs.evaluate(points)[1], bench.run.generator()

    def times_hessian(unit: np.ndarray) -> np.ndarray:
        potentials, gradients = bench.programs.evaluate(points + reach * unit)
        return np.where(np.isfinite(potentials)[:, None], (gradients - base) / reach, np.nan)

    size = min(points.shape[1], _KRYLOV)
    basis, images = np.zeros((2, len(points), size, points.shape[1]))
    vector = random.standard_normal(points.shape)
    for index in range(size):
        # The noise keeps the basis growing once the space that the Hessian spans is exhausted.
        vector = _normalised(vector) + 1e-8 * random.standard_normal(points.shape)
        for _ in range(2):
            vector = vector - np.einsum("ckd,ck->cd", basis, np.einsum("ckd,cd->ck", basis, vector))
        basis[:, index] = _normalised(vector)
        images[:, index] = vector = np.nan_to_num(times_hessian(basis[:, index]), posinf=0, neginf=0)
    projected = basis @ images.swapaxes(1, 2)
    ritz = np.linalg.eigh(projected + projected.swapaxes(1, 2))[1].swapaxes(1, 2) @ basis
    found = np.concatenate([np.sum(ritz[:, end] * times_hessian(ritz[:, end]), axis=1) for end in (0, -1)])
    return found[np.isfinite(found)]  # a chord may have crossed a wall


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
