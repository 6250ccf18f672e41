"""Laws of a payoff F, through K(c) = log E exp(c F), and the bounds that follow. Nothing here uses backtilt."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, localcontext

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import logsumexp, rel_entr

INF = math.inf


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """The minimum of a unimodal function of a positive number, which may be infinite from some point on."""
    at = lambda log: min(function(math.exp(log)), 1e100)
    grid = np.linspace(math.log(low), math.log(high), 25)
    values = [at(log) for log in grid]
    best = int(np.argmin(values))
    ends = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    found = min(values[best], minimize_scalar(at, bounds=ends, method="bounded", options={"xatol": 1e-9}).fun)
    return INF if found >= 1e100 else found


@dataclass(frozen=True)
class Law:
    """`heavy` lists the sides on which K is infinite at every c, `reach` is the largest |c| to try, and `ends` are
    those of F's range, which a bound reaches only at an infinite c."""

    cumulant: Callable[[float], float]
    mean: float
    heavy: tuple[int, ...] = ()
    reach: float = 1e9
    ends: tuple[float, float] = (-INF, INF)

    def bound(self, budget: float, side: int) -> float:
        if side in self.heavy:
            return side * INF
        found = side * _least(lambda c: (self.cumulant(side * c) + budget) / c, 1e-5, self.reach)
        return float(np.clip(found, *self.ends))

    def rate(self, value: float) -> float:
        side = 1 if value > self.mean else -1
        if side in self.heavy:
            return 0.0
        return -_least(lambda c: self.cumulant(side * c) - side * c * value, 1e-5, self.reach)

    def risk_sensitive(self, beta: float) -> float:
        return self.cumulant(beta) / beta

    def renyi_bound(self, beta: float, divergence: Callable[[float], float], side: int) -> float:
        """Atar, Chowdhary and Dupuis's bound at its best γ. `divergence` bounds D_α/α, given α."""

        def outward(gap: float) -> float:
            gamma = beta + side * gap
            return side * self.risk_sensitive(gamma) + divergence(gamma / (gamma - beta)) / gap

        return side * _least(outward, 1e-4, 1e4)


def normal(mean: float, variance: float) -> Law:
    return Law(lambda c: c * mean + c * c * variance / 2, mean)


def squares(means: np.ndarray, covariance: np.ndarray, copies: int = 1) -> Law:
    """|Y|² for a normal Y, summed over independent copies."""
    variances, axes = np.linalg.eigh(covariance)
    shifts = (axes.T @ means) ** 2

    def cumulant(c: float) -> float:
        room = 1 - 2 * c * variances
        return copies * float(np.sum(c * shifts / room - np.log(room) / 2)) if room.min() > 0 else INF

    return Law(cumulant, copies * float(np.sum(shifts + variances)))


def atoms(values: np.ndarray, logs: np.ndarray, heavy: tuple[int, ...] = ()) -> Law:
    logs = logs - logsumexp(logs)
    cumulant = lambda c: float(logsumexp(c * values + logs))
    return Law(cumulant, float(np.exp(logs) @ values), heavy, ends=(values.min(), values.max()))


def of_normal(payoff: Callable, heavy: tuple[int, ...] = (), log_factor: Callable = np.zeros_like) -> Law:
    """payoff(Z), where Z has the standard normal density times exp(log_factor), by the midpoint rule."""
    scores = (np.arange(-150_000, 150_000) + 0.5) * 2e-4
    return atoms(payoff(scores), log_factor(scores) - scores**2 / 2, heavy)


def _chain(nodes: np.ndarray, drift: Callable, volatility: float, horizon: float, factor: Callable) -> np.ndarray:
    """The mass at the horizon of a trinomial chain from the middle node, weighted by factor(dt) at each step."""
    gap = nodes[1] - nodes[0]
    steps = math.ceil(3 * horizon * volatility**2 / gap**2)
    step = horizon / steps
    move = (drift(nodes) + drift(nodes + drift(nodes) * step)) * step / (2 * gap)
    spread = volatility**2 * step / gap**2 * (1 + np.gradient(drift(nodes), gap) * step) + move**2
    up, down, half = (spread + move) / 2, (spread - move) / 2, factor(step / 2)
    up[-1] = down[0] = 0
    mass = np.where(np.arange(len(nodes)) == len(nodes) // 2, 1.0, 0.0)
    for _ in range(steps):
        mass = mass * half
        moved = mass * (1 - up - down)
        moved[1:] += (mass * up)[:-1]
        moved[:-1] += (mass * down)[1:]
        mass = moved * half
    return mass


def end_of_chain(nodes: np.ndarray, drift: Callable, volatility: float, horizon: float) -> Law:
    return atoms(nodes, np.log(np.maximum(_chain(nodes, drift, volatility, horizon, lambda step: 1.0), 1e-300)))


def cost_of_chain(nodes: np.ndarray, drift: Callable, volatility: float, horizon: float, cost: Callable) -> Law:
    """The integral of a cost that is positive and has a heavy upper tail."""

    def cumulant(c: float) -> float:
        return math.log(_chain(nodes, drift, volatility, horizon, lambda step: np.exp(c * step * cost(nodes))).sum())

    return Law(cumulant, (cumulant(1e-6) - cumulant(-1e-6)) / 2e-6, (1,), 10.0)


def cir_bond(start: float, reversion: float, level: float, volatility: float, horizon: float) -> Law:
    """exp(−∫r dt), by the series of its moments, each a bond price. The terms cancel, so they have 200 digits."""
    with localcontext(prec=200):
        r, k, m, s, t = map(Decimal, (start, reversion, level, volatility, horizon))
        terms = []
        for n in range(700):
            root = (k * k + 2 * n * s * s).sqrt()
            grown = (root * t).exp() - 1
            below = (root + k) * grown + 2 * root
            log = 2 * k * m / (s * s) * ((2 * root / below).ln() + (root + k) * t / 2) - 2 * n * r * grown / below
            terms.append(log.exp() / math.factorial(n))

    def cumulant(c: float) -> float:
        with localcontext(prec=200):
            return float(sum(term * Decimal(c) ** n for n, term in enumerate(terms)).ln())

    return Law(cumulant, float(terms[1]), reach=150.0)


def event_bound(p: float, budget: float, side: int) -> float:
    """The extreme probability within a relative entropy."""
    excess = lambda q: rel_entr(q, p) + rel_entr(1 - q, 1 - p) - budget
    end = float(side > 0)
    return end if excess(end) <= 0 else brentq(excess, p, end, xtol=1e-300, rtol=1e-12)


def event_bound_all_renyi(p: float, budget: float, side: int) -> float:
    """The sharper of that and the bound from every Rényi divergence."""
    renyi = math.exp(-(max(math.sqrt(-math.log(p)) - side * math.sqrt(budget), 0) ** 2))
    return side * min(side * renyi, side * event_bound(p, budget, side))
