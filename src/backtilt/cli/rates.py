"""Budgets for chains and lattices: what a rate is per, what it comes to, and which one holds another model."""

import math
from typing import Any

from backtilt.errors import InputError
from backtilt.models.chains import Chain
from backtilt.models.lattices import Lattice
from backtilt.models.paths import Discounted, Ergodic, Hitting, Horizon, PathQuantity
from backtilt.risk import family
from backtilt.risk.balls import KL, Ball, KLRate
from backtilt.risk.divergences import relative_entropy
from backtilt.risk.markov.measures import relative_entropy_rate


def needs_rate(model: Any) -> bool:
    return isinstance(model, Ergodic | Lattice)


def unit(model: PathQuantity | Lattice) -> str:
    return "site" if isinstance(model, Lattice) else "step" if model.chain.discrete else "unit of time"


def _duration(model: Any) -> float | None:
    return model.horizon if isinstance(model, Horizon) else model.duration if isinstance(model, Discounted) else None


def total(model: Any, ball: Ball) -> float | None:
    """The budget for a whole path, where that is one number."""
    if not isinstance(ball, KLRate):
        return ball.budget
    return None if (duration := _duration(model)) is None else float(family.total(ball, duration))


def meaning(model: PathQuantity | Lattice, ball: Ball) -> str:
    """A sentence that says what the budget is counted over."""
    if not isinstance(ball, KLRate):
        seen = "up to the target" if isinstance(model, Hitting) else "up to the horizon"
        return f"It is for the whole path, {'discounted likewise' if isinstance(model, Discounted) else seen}."
    per, plus = f"The rate is per {unit(model)}", f" + {ball.plus:.6g}" if ball.plus else ""
    if isinstance(model, Hitting):
        return f"{per}: a model may spend {ball.budget:.6g} × its own mean time to the target{plus}."
    if (duration := _duration(model)) is None:
        return f"{per}."
    over = "the horizon" if isinstance(model, Horizon) else "the discounted time"
    return (
        f"{per}, and over {over} comes to {ball.budget:.6g} × {duration:.6g}{plus} = {total(model, ball):.6g} in all."
    )


def require_alike(other: Any, model: Any) -> None:
    kind = lambda each: "chain" if isinstance(each, Chain | PathQuantity) else "lattice" * isinstance(each, Lattice)
    if kind(other) != kind(model):
        raise InputError(
            "--against", f"must name a file with a [{kind(model) or 'distribution'}], to match the baseline."
        )


def holding(other: Any, model: PathQuantity | Lattice, kind: Ball) -> Ball:
    """The least ball that holds the other model. `kind` is a ball of the kind that was asked for."""
    if needs_rate(model):
        size = _long_run(other, model) if isinstance(model, Ergodic) else relative_entropy_rate(other, model)
        return KLRate(0.0).sized(_finite(size, model))
    size = _finite(relative_entropy(other, model), model)
    if not isinstance(kind, KLRate):
        return KL(0.0).sized(size)
    if not (duration := _duration(model)):
        raise InputError("--ball", "must be kl here: --against gives the relative entropy of the whole path.")
    return kind.sized(size / duration)


def _long_run(other: Chain, model: Ergodic) -> float:
    """The bounds leave out the states that the baseline's start never leads to, so the other chain must too."""
    if model.chain.start is not None and other.states == model.chain.states:
        if other.start is None:
            other = other.changed(other.jumps, other.stay, model.chain.start)
        elif (other.start > 0).sum() > (other.start[model.visited] > 0).sum():
            return math.inf
    return relative_entropy_rate(other, model)


def _finite(size: float, model: PathQuantity | Lattice) -> float:
    if math.isinf(size):
        why = "has a window of spins" if isinstance(model, Lattice) else "makes a move, or starts in a state,"
        problem = f"has an infinite relative entropy from the baseline: it {why} that the baseline rules out."
        raise InputError("--against", f"{problem} Give that a small weight in the baseline.")
    return size
