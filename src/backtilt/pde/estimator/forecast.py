"""How long a run still needs, from how its interval has narrowed so far."""

import math

from backtilt.pde.run import Run

_TRIAL = 0.4  # seconds of work, after which the rate seen is believed


class Forecast:
    """Sobol points narrow an interval at some power of the work between 1/2 and 1. Until that shows, it is 1."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._seen: list[tuple[float, float]] = []

    def update(self, seconds: float) -> None:
        """Tell the run what to expect, after these seconds of counted work. It may then raise `Outpaced`."""
        run, rate = self._run, 1.0
        if run.estimate is None or not run.allowed or not 0 < run.estimate.half_width < math.inf:
            run.expect(seconds if seconds < _TRIAL else math.inf)
            return
        width = run.estimate.half_width
        earlier = [seen for seen in self._seen if seen[0] < seconds / 8] or self._seen[:1]
        if seconds > _TRIAL:
            rate = 0.5
            if earlier and earlier[-1][0] < seconds / 2:
                rate = min(max(math.log(earlier[-1][1] / width) / math.log(seconds / earlier[-1][0]), 0.5), 1)
        self._seen.append((seconds, width))
        run.expect(seconds * (min(width / run.allowed, 1e100) ** (1 / rate) - 1))
