"""One problem of the study."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax

import backtilt as bt
from benchmarks.calibration.truths.answers import Answer, Truth

Builder = Callable[[int], tuple[bt.PDE, Answer]]


@dataclass(frozen=True)
class Case:
    """A problem and its truth, each made on first use.

    `tight` is an rtol that Monte Carlo with a good control variate could reach in 30 s on two cores.
    """

    name: str
    family: str
    held_out: bool
    dim: int
    tight: float
    build: Builder

    @cached_property
    def _built(self) -> tuple[bt.PDE, Answer]:
        return self.build(self.dim)

    @property
    def problem(self) -> bt.PDE:
        return self._built[0]

    @property
    def answer(self) -> Answer:
        return self._built[1]

    @cached_property
    def truth(self) -> Truth:
        problem, answer = self._built
        with jax.enable_x64(True):
            return answer.truth(problem)


def case(dim: int, tight: float = 1e-3) -> Callable[[Builder], Case]:
    """Makes a case of a function of the dimension. Where it is defined gives its family and its set."""

    def decorate(build: Builder) -> Case:
        *_, package, family = build.__module__.split(".")
        return Case(build.__name__.replace("_", "-"), family, package == "held_out", dim, tight, build)

    return decorate
