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

    def start(self) -> None:
        self._started = min(self._started, self._run.seconds)

    @property
    def spent(self) -> float:
        """As a share."""
        return max(self._run.seconds - self._started, 0) / self._seconds


def descend(
    run: Run,
    iterations: int,
    draw: Callable[[np.random.Generator], Callable[[], Any]],
    learn: Callable[[Any, int], tuple[Any, Any]],
    *,
    reuse: int = 1,
    clock: StageClock,
) -> float:
    """Take gradient steps, while the next batch of paths is simulated beside them. Gives the closing loss.

    Args:
        draw: gives the task that simulates a batch, for the weights as they stand.
        learn: takes a batch and the step's number; gives the loss and the network's own u at x0.
        reuse: the steps taken on each batch.
        clock: when it runs out, the remaining steps are given up.
    """
    done = run.history[-1].iteration if run.history else 0
    coming, losses = run.submit(draw(run.generator())), []
    for step in range(iterations):
        if step % reuse == 0:
            batch = coming.result()
            if step + reuse < iterations:
                coming = run.submit(draw(run.generator()))
        run.check()
        loss, value = learn(batch, step)
        losses.append(float(loss))
        clock.start()
        late = clock.spent > 1
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == iterations or late:
            figures = (float(figure) for figure in (np.mean(losses[-_CHECKPOINT_EVERY:]), value))
            finite = (figure if math.isfinite(figure) else None for figure in figures)
            run.history.append(Checkpoint(done + step + 1, run.seconds, *finite))
        if late:
            break
    return float(np.median(losses[-max(len(losses) // 8, 1) :]))
