"""The training loop that the network methods share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from backtilt.pde.findings import Checkpoint
from backtilt.pde.run import Run

_CHECKPOINT_EVERY = 20
_LEAST_SECONDS = 4.0  # however short the limit: an untrained network gives no estimate at all


class StageClock:
    """The time that a stage may take, counted from the end of its first step, which is mostly compilation."""

    def __init__(self, run: Run, seconds: float) -> None:
        self._run, self._seconds, self._started = run, max(seconds, _LEAST_SECONDS), math.inf
        #: As a share, at the last `tick`.
        self.spent = 0.0

    def tick(self) -> float:
        """Note the end of a step, and give the run's age."""
        now = self._run.seconds
        self._started = min(self._started, now)
        self.spent = (now - self._started) / self._seconds
        return now


def descend(
    run: Run,
    iterations: int,
    draw: Callable[[np.random.Generator], Callable[[], Any]],
    learn: Callable[[list[Any], int], tuple[Any, Any]],
    *,
    reuse: int = 1,
    shared: bool = False,
    clock: StageClock,
) -> float:
    """Take gradient steps, while the next batch of paths is simulated beside them. Gives the closing loss.

    Args:
        draw: gives the task that simulates a batch, for the weights as they stand.
        learn: takes a list of batches and the step's number; gives the loss and the network's own u at x0.
        reuse: the steps taken on each batch.
        shared: whether each device of the team has a batch of its own. Otherwise the list has one, the same in all.
        clock: when it runs out, the remaining steps are given up.
    """
    done = run.history[-1].iteration if run.history else 0
    order = lambda: run.scatter(draw) if shared else [run.submit(draw(run.generator()))]
    coming, losses = order(), []
    for step in range(iterations):
        if step % reuse == 0:
            batches = [future.result() for future in coming]
            if step + reuse < iterations:
                coming = order()
        run.check()
        loss, value = learn(batches, step)
        losses.append(float(loss))
        now = clock.tick()
        late = clock.spent > 1
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == iterations or late:
            figures = (float(figure) for figure in (np.mean(losses[-_CHECKPOINT_EVERY:]), value))
            finite = (figure if math.isfinite(figure) else None for figure in figures)
            run.history.append(Checkpoint(done + step + 1, now, *finite))
        if late:
            break
    return float(np.median(losses[-max(len(losses) // 8, 1) :]))
