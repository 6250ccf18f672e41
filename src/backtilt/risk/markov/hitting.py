"""Sums up to a stopping time τ, with a payoff there.

Under the budget η + κ E_Q τ, K(c) = log E exp(c Y + κ τ), and a tilt costs its entropy less κ E_Q τ (Birrell,
Katsoulakis and Rey-Bellet, 2020). K comes from one linear system, whose solution is positive just when K is finite.
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from backtilt.models.chains import Chain
from backtilt.models.paths import Hitting
from backtilt.risk.atoms import Unknowable, log_sum
from backtilt.risk.balls import Ball, KLRate
from backtilt.risk.family import BEYOND, SHORT, Centre, Family, Tilted, grain_of
from backtilt.risk.markov.growth import Growth
from backtilt.risk.markov.laws import Law, centre_of
from backtilt.risk.markov.reduction import Divergent
from backtilt.risk.markov.systems import EPS
from backtilt.risk.markov.walks import Walk

_LONGEST = 250


class HittingFamily(Family):
    def __init__(self, quantity: Hitting, check: Callable[[], None]) -> None:
        chain, states = quantity.chain, quantity.visited
        self.model, self.note, self._rate = chain, quantity.note, 0.0
        self._walk = walk = Walk(chain, states, check, quantity.stops)
        self._stops, self._start = quantity.stops[states], quantity.start[states]
        payoff = quantity.payoff[states][self._stops]
        self.origin = min(max(0.0, float(payoff.min())), float(payoff.max()))
        #: What a unit of time adds in a state on the way, and what a stop does.
        self._gains = np.where(self._stops, quantity.payoff[states] - self.origin, quantity.values[states])
        self._running = np.where(self._stops, 0, self._gains)
        self.limits = (
            -math.inf if self._running.min() < 0 else float(payoff.min()) - self.origin,
            math.inf if self._running.max() > 0 else float(payoff.max()) - self.origin,
        )
        self.span = max(float(np.ptp(payoff)), float(np.abs(self._running).max()) / walk.pace)
        self.grain = min(grain_of(payoff), grain_of(self._running) / walk.pace)
        self._guesses: dict[bool, np.ndarray] = {}
        self._timed: HittingFamily | None = None
        #: Whether K is infinite at 0. It may yet be finite where c f is negative enough.
        self._endless = False

    @cached_property
    def centre(self) -> Centre:
        walk = self._walk
        found = walk.system(np.zeros(walk.size), self._stops).solve(np.log(self._start), left=True, precise=True)
        walk.network.floats &= not found.reduced
        if found.logs.max() > _LONGEST * math.log(10) - math.log(self.span + 1) and self._running.any():
            raise Unknowable(f"the chain takes about 1e{found.logs.max() / math.log(10):.0f} to reach the target.")
        jumps = 0 if found.reduced else float(np.exp(found.logs) @ walk.exits)
        centre = centre_of(Law(found.logs, found.error), self._gains, 32 * EPS * (1 + jumps))
        self.spread = max(abs(centre.mean) + centre.size, self.span)
        return centre

    def within(self, ball: Ball) -> tuple[Family, float]:
        if not isinstance(ball, KLRate):
            return self, ball.budget
        if ball.budget == 0 or self._stops.all():
            return self, ball.plus
        if self._timed is None or self._timed._rate != ball.budget:
            self._timed = timed = copy.copy(self)
            timed._rate, timed._guesses, timed._timed, timed.credit = ball.budget, {}, None, 0.0
            still = timed._solve(0.0)
            timed._endless = still is None
            timed.credit = 1.0 if still is None else max(-still.entropy, self.centre.noise)
            timed.unit += timed.credit
            timed.grain /= 1 + ball.budget / self._walk.pace  # the rate can pay for a faster chain
        return self._timed, ball.plus

    def tilt(self, c: float) -> Tilted:
        if found := self._solve(c):
            return found
        if not self._endless or (c * self._running >= 0).all():
            return BEYOND
        values = np.zeros(self.model.states)
        values[self._walk.states] = c * self._running
        return SHORT if self._growth.fastest(values).mean(values) < 0 else BEYOND

    @cached_property
    def _growth(self) -> Growth:
        return Growth(self.model, self._walk.states[~self._stops], self._walk.check)

    def _solve(self, c: float) -> Tilted | None:
        walk, stops, start = self._walk, self._stops, np.log(self._start)
        try:
            system = walk.system(-c * self._running - self._rate, stops, self._guesses.get(c > 0))
            right = system.solve(np.where(stops, c * self._gains, -np.inf))
            left = system.solve(start, left=True)
        except Divergent:
            return None
        weights = self._guesses[c > 0] = right.logs
        cumulant = log_sum(start + weights)
        time = np.exp(left.logs + np.where(stops, weights, walk.divisors(weights)) - cumulant)
        time[stops] /= time[stops].sum()
        entropies, moving, seen = walk.entropies(weights), (time > 0) & ~stops, time > 0
        starting = np.exp(start + weights - cumulant)
        error = float(np.exp(left.logs + right.slop + weights - cumulant)[moving].sum())
        error += EPS * math.log2(2 * walk.size) * (16 + 4 * float(np.abs(weights[seen]).max(initial=0)))
        mean = float(time[seen] @ self._gains[seen])
        entropy = c * mean - cumulant
        if c and abs(cumulant) > 1e3:  # that difference is then mostly rounding
            entropy = float(starting @ (weights - cumulant) + time[moving] @ (entropies[moving] - self._rate))
            implied = (cumulant + entropy) / c
            mean, error = (mean, 2 * error) if abs(c * (mean - implied)) <= error else (implied, error)
        return Tilted(entropy, mean, error, weights) if math.isfinite(entropy + error) else None

    def worst(self, tilted: Tilted) -> Chain:
        return self._walk.as_chain(self._walk.motion(tilted.state), np.log(self._start) + tilted.state, self._stops)
