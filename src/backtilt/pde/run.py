"""What a method is given besides the problem: tolerance, clock, random numbers, threads and a place to report."""

import math
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from backtilt.errors import InputError
from backtilt.estimate import Estimate, Tolerance
from backtilt.pde.findings import Checkpoint, GradientEstimate, RegionError, Surface, Training

T = TypeVar("T")
_VALUE_SHARE = 0.92
_MAX_WORKERS = 4  # past this the threads only wait for the interpreter


@dataclass(frozen=True)
class Progress:
    """What a run is doing, its best estimate so far, and the half-width that it is after."""

    activity: str
    estimate: Estimate | None
    tolerance: float | None


Report = Callable[[Progress], None] | None


class Stopped(Exception):
    """Unwinds a method whose caller has stopped waiting."""


class Unsolvable(Exception):
    """The problem is well formed, but no estimate can be trusted. The message says why."""


class Unfit(InputError):
    """A method's refusal of a sound problem. `why` follows the method's name, as in "needs d ≤ 3, but d is 4"."""

    def __init__(self, method: str, why: str, advice: str = "Use auto, which picks a method that fits.") -> None:
        super().__init__("method", f"{method} {why}. {advice}")
        self.why = why


class Outpaced(Exception):
    """A method gives way, because it expects to need these `seconds` and another may need fewer."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds


class Run:
    """One call of a verb. A method writes its findings here as it goes, so they outlive an interruption."""

    def __init__(self, tolerance: Tolerance, time_limit: float, seed: int | list[int]) -> None:
        self.tolerance, self.time_limit = tolerance, time_limit
        #: The age at which all its tasks should be over.
        self.end = time_limit
        #: The seconds of work that the present method may expect to need, before another is tried.
        self.patience = math.inf
        self.activity = "starting"
        #: The method at work and, if `auto` chose it, why.
        self.method = ""
        self.choice: str | None = None
        #: The narrowest estimate of a method that has given way, and that method: what an interruption falls back on.
        self.earlier: tuple[Estimate, str] | None = None
        self.estimate: Estimate | None = None
        self.allowed: float | None = None
        self.gradient: GradientEstimate | None = None
        self.surface: Surface | None = None
        self.region_error: RegionError | None = None
        #: What the deep method starts from, if there is any, and then keeps up to date.
        self.training: Training | None = None
        self.trained_value: float | None = None
        self.history: list[Checkpoint] = []
        self._started = time.perf_counter()
        self._seeds = np.random.SeedSequence(seed)
        self._stopped = False
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS))

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float:
        return self.time_limit - self.seconds

    @property
    def deadline(self) -> float:
        """The age at which work on the value ends; the rest of the time limit is for the gradient."""
        return _VALUE_SHARE * self.time_limit

    def allot(self, seconds: float) -> None:
        """Start the next of several tasks, with this much time."""
        self.time_limit = (self.seconds + seconds) / _VALUE_SHARE
        self.end = max(self.end, self.seconds + seconds)
        self.estimate = self.allowed = None

    def expect(self, seconds: float) -> None:
        """Say how much more work the tolerance needs, in seconds on two ordinary cores.

        The figure comes from counted work and not from the clock, so that one seed gives one choice of method.
        """
        if seconds > self.patience:
            raise Outpaced(seconds)

    def supervise(self, work: Callable[[], T], progress: Report) -> T:
        """Do the work, and report on it. It has its own thread, as one that is compiling cannot hear Ctrl-C."""
        thread = ThreadPoolExecutor(1)
        try:
            future = thread.submit(_quietly, work)
            while not wait([future], timeout=0.1).done:
                if progress is not None:
                    progress(Progress(self.activity, self.estimate, self.allowed))
        except BaseException:
            self.stop()
            raise
        finally:
            thread.shutdown(wait=False)
        return future.result()

    def generator(self) -> np.random.Generator:
        """An independent stream. Only the method's own thread asks, so the order, and the answer, is fixed."""
        return np.random.default_rng(self._seeds.spawn(1)[0])

    def submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        self.check()
        return self._pool.submit(_quietly, task, *arguments)

    def map(self, task: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        return [future.result() for future in [self.submit(task, item) for item in items]]

    def batches(self, task: Callable[[np.random.Generator], T], count: int) -> list[T]:
        """The results of `count` independent runs of a random task."""
        return self.map(task, [self.generator() for _ in range(count)])

    def check(self) -> None:
        if self._stopped:
            raise Stopped

    def stop(self) -> None:
        self._stopped = True
        self._pool.shutdown(wait=False, cancel_futures=True)


def _quietly(task: Callable[..., T], *arguments: Any) -> T:
    with np.errstate(all="ignore"):  # overflow is found by the checks on the results
        return task(*arguments)
