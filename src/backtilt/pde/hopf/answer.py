"""The answer: prove convexity, then close in on φ(horizon, x0) from both sides."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from backtilt.estimate import Estimate, Parts, Status, Tolerance
from backtilt.pde.hamilton_jacobi import HamiltonJacobi
from backtilt.pde.hopf.algebra import Unproved
from backtilt.pde.hopf.bounds import Bounds
from backtilt.pde.hopf.convexity import convex_pieces
from backtilt.pde.hopf.envelope import Envelope
from backtilt.pde.hopf.gradient import gradient_at
from backtilt.pde.hopf.pieces import Piece
from backtilt.pde.hopf.surface import HopfSurface
from backtilt.pde.hopf.tracing import expression
from backtilt.pde.run import Run, Unfit

#: The rounds spent on reaching rounding, for the gradient's sake, and the most spent on reaching the tolerance.
_POLISH, _ROUNDS = 100, 5_000
_MAX_PAIRS = 1_024
_ALONE = "No other method solves a first-order equation."
_UNDECIDED = "With several pieces in both `initial` and `hamiltonian`, the formulas only bracket the answer here."


def answer(problem: HamiltonJacobi, run: Run) -> None:
    run.activity = "proving convexity"
    envelope = _envelope(problem)
    run.activity, run.surface = "optimising", HopfSurface(envelope, run.tolerance)

    def report(found: Bounds) -> Status:
        run.estimate, run.allowed = _estimate(found, envelope.sign, run.tolerance)
        return run.estimate.status

    def go_on(rounds: int, found: Bounds) -> bool:
        run.check()
        return (report(found) == "limit" or rounds < _POLISH) and run.seconds < run.deadline

    def in_time() -> bool:
        run.check()
        return run.remaining > 0

    found = envelope.enclose(np.array([problem.horizon]), problem.x0[None], _ROUNDS, go_on=go_on)
    if report(found.whole) == "limit" and found.undecided.item() and run.estimate:
        run.estimate = replace(run.estimate, note=_UNDECIDED)
    run.activity = "bounding the gradient"
    run.gradient = gradient_at(envelope, problem.horizon, problem.x0, found, in_time)


def surface_of(problem: HamiltonJacobi, tolerance: Tolerance) -> HopfSurface:
    return HopfSurface(_envelope(problem), tolerance)


def _envelope(problem: HamiltonJacobi) -> Envelope:
    """−φ solves the equation with −J and −H(−p), which serves for maxima of concave pieces."""
    data, hamiltonian, dim = problem.data, problem.hamiltonian, problem.dim

    def signed(sign: int) -> Envelope:
        starts = _pieces(data.key, lambda x: sign * data(x=x), dim)
        rates = _pieces(hamiltonian.key, lambda p: sign * hamiltonian(p=sign * p), dim)
        if (pairs := len(starts) * len(rates)) > _MAX_PAIRS:
            raise Unfit("hopf", f"takes {_MAX_PAIRS:,} pairs of convex pieces, but this problem has {pairs:,}", _ALONE)
        return Envelope(starts, rates, sign)

    try:
        return signed(1)
    except Unfit:
        with suppress(Unfit):
            return signed(-1)
        raise


def _pieces(key: str, function: Callable[[Any], Any], dim: int) -> list[Piece]:
    try:
        return [Piece(piece, dim) for piece in convex_pieces(expression(function, dim))]
    except Unproved as error:
        needs = f"needs `{key}` to be convex or a minimum of convex pieces"
        raise Unfit("hopf", f"{needs}, and cannot prove that: it {error}", _ALONE) from None


def _estimate(found: Bounds, sign: int, tolerance: Tolerance) -> tuple[Estimate, float | None]:
    """The estimate, and the half-width allowed."""
    middle = found.middle.item()
    value, half = sign * middle + 0.0, max(found.high.item() - middle, middle - found.low.item())
    if found.width.item() < 0:
        return Estimate.unreliable(
            "the bounds cross, so rounding is worse than allowed for. Rescale the problem."
        ), None
    if not found.width.item() < np.inf:
        return Estimate.unreliable("the formulas overflow near x0. Rescale the problem."), None
    rounding = min(found.rounding.item(), half)
    allowed, note = tolerance.at(value, found.size.item())
    if not tolerance.given and allowed < half and found.is_zero.item():
        allowed, note = half, f"The answer is 0 to within rounding, so atol = {half:.3g} was used."
    return Estimate.around(value, Parts(optimisation=half - rounding, rounding=rounding), allowed, note), allowed
