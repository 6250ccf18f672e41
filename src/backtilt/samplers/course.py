"""The course of a run: the chains move on, and are judged at lengths fixed in advance, until a judgement is final."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from backtilt.estimate import Estimate
from backtilt.samplers.chains import Bench, Chains, Flawed, OutOfTime
from backtilt.samplers.diagnosis import Average, Doubt, allowance, mixing_doubt, observable_doubt, r_hats, watched_name
from backtilt.samplers.pilot import Pilot
from backtilt.samplers.record import Moments, Record, next_look

TOO_SHORT = "the time limit ended the run before the chains could be judged. Raise it, or run fewer chains."


@dataclass(frozen=True)
class Look:
    """The `number`th judgement of a run. `mixing` is the doubt that concerns every observable.

    `fixed` is whether the run was given its length, and `cut` whether it is still short of that.
    """

    number: int
    estimate: Estimate
    average: Average
    moments: Moments
    seen: tuple[float, float]
    mixing: Doubt | None
    r_hat: float
    duration: float
    draws: list[np.ndarray]
    fixed: bool
    cut: bool


class Course:
    """With a `duration` the run has that length, and otherwise ends when the estimate is as narrow as asked."""

    def __init__(self, bench: Bench, pilot: Pilot, chains: Chains, duration: float | None, draws: int | None) -> None:
        self._bench, self._pilot, self._chains, self._duration, self._draws = bench, pilot, chains, duration, draws
        self._last: Look | None = None

    def run(self) -> Look:
        while True:
            try:
                return self._attempt()
            except Flawed:
                self._last = None
            except OutOfTime:
                if self._last is None:
                    raise
                return self._last

    def _attempt(self) -> Look:
        bench, chains = self._bench, self._chains
        wanted = max(min((self._duration or 0) / chains.spacing, 1e18), self._draws or 1)
        fewest = bench.block * next_look(wanted / bench.block)
        if self._duration:
            chains.fit(min(self._duration / fewest, chains.spacing))
        record = Record(bench, self._pilot, self._draws)
        for number in count(1):
            pace = self._extend(record)
            self._last, doubt = self._judge(record, number, short := record.kept < fewest)
            hopeless = doubt and (doubt.longer - 1) * pace * record.kept > bench.run.remaining
            if not short and (self._duration or hopeless or self._last.estimate.status == "converged"):
                break
        assert self._last is not None
        return self._last

    def _extend(self, record: Record) -> float:
        """Run to the next look. Gives the seconds that a draw takes, without compilation."""
        observe, times = self._bench.programs.observe, [self._bench.run.seconds]
        while True:
            block = self._chains.advance()
            record.add(block, block.potentials if observe is None else observe(block.points))
            times.append(self._bench.run.seconds)
            if record.ready:
                return float(np.median(np.diff(times))) / self._bench.block

    def _judge(self, record: Record, number: int, short: bool) -> tuple[Look, Doubt | None]:
        bench, (watched, own), values = self._bench, record.moments(), record.values
        doubt = mixing = mixing_doubt(watched, partial(watched_name, bench.target.dim))
        average, allowed, note = Average.of(own, values), math.inf, None
        if bench.programs.observe is not None:
            doubt = mixing or observable_doubt(own, values)
            if not self._duration:
                allowed, note = allowance(bench.run.tolerance, average.value, values.size)
        if short:
            allowed, note = -1.0, "The time limit ended the run before the duration or the draws that were asked for."
        look = Look(
            number=number,
            estimate=Estimate.unreliable(doubt.reason, average.value) if doubt else average.estimate(allowed, note),
            average=average,
            moments=own,
            seen=(values.low, values.high),
            mixing=mixing,
            r_hat=float(r_hats(watched).max()),
            duration=record.kept * self._chains.spacing,
            draws=record.draws(),
            fixed=self._duration is not None,
            cut=self._duration is not None and short,
        )
        return look, doubt
