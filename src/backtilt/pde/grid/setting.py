"""What all the solves of one problem share: its equation, its box and its scales."""

import jax
import numpy as np
from jax import Array

from backtilt.pde.grid.equation import Equation, Pointwise, Straightened
from backtilt.pde.grid.landmarks import breaks, with_walls
from backtilt.pde.grid.lattice import product
from backtilt.pde.grid.reach import explore
from backtilt.pde.study import Study

_MAX_EXPONENT = 12.0  # past this range of c·g, e^{c·u} needs finer cells than u does


class Setting:
    """Making one chooses the frame and the box.

    Attributes:
        linear: whether the equation is linear in its unknown.
        shocks: whether the solution steers itself, and so can steepen.
        entangled: whether t or x is in a term of the driver that is not linear.
        value: the best figure so far for u at x0.
        usual: a typical value of u.
        ends: where plain paths end.
        timed: whether the equation may depend on time.
        probes: the lower terms at (t, y), if they may depend on y; see `as_multiples`.
    """

    def __init__(self, study: Study) -> None:
        problem, structure, pilot = study.problem, study.structure, study.scout.pilot
        self.study, self.run, self.pilot = study, study.run, pilot
        self.value, self.usual = float(pilot.values[0].mean()), float(np.median(pilot.values))
        # Where nodes are cheap the box is wider than the value needs, so that more of the surface can be trusted.
        self._reach = reach = explore(study, 0.02 * min(self.relative, 1e-6 if problem.dim < 3 else 1e-4))
        self.equation = Equation(problem, reach.frame)
        self.linear = structure.affine
        if (c := structure.curvature) and structure.data.jumps:
            data = self.equation.data(product([np.linspace(*span.ends, 25) for span in reach.box]))
            if abs(c) * np.ptp(np.append(data, pilot.values)) < _MAX_EXPONENT:
                self.equation, self.linear = Straightened(problem, reach.frame, c, self.usual), True
        self.shocks = not self.linear and any(term.z and term.u + term.z > 1 for term in structure.driver.terms)
        self.entangled = any(term.varies and term.u + term.z > 1 for term in structure.driver.terms)
        self.timed = "t" in structure.driver.uses | structure.process.uses or bool(reach.frame.velocity.any())
        self.box = with_walls(self.equation, reach, reach.box, self.usual)
        self.breaks = breaks(self.equation, reach, self.usual) if self.timed else np.zeros(1)
        self.ends = reach.frame.place(np.array(problem.horizon), pilot.states[-1])
        rise = (abs(self.usual) or float(pilot.values.std()) or 1.0) / 2
        self._nudges = rise / np.array([1, *(span.width for span in self.box)])
        varies = "x" in structure.driver.uses or problem.process.order == 1
        self.probes = Pointwise(self._probe, 2**13) if varies else None

    @property
    def size(self) -> float:
        """Of u at x0, were nothing to cancel."""
        return max(abs(self.value), self.pilot.size)

    @property
    def relative(self) -> float:
        """The tolerance as a share of `size`, within what double precision can give."""
        share = self.allowed(self.value)[0] / self.size if self.size else self.run.tolerance.rtol
        return float(np.clip(share, 1e-12, 1e-3))

    def allowed(self, value: float) -> tuple[float, str | None]:
        payoffs = self.pilot.values[0]
        cancelled = min(np.maximum(payoffs, 0).mean(), np.maximum(-payoffs, 0).mean())
        return self.run.tolerance.at(value, abs(value) + 2 * float(cancelled))

    def sizes(self) -> np.ndarray:
        """Of u at even times from 0 to the horizon: an error counts for more if u grows after it is made."""
        sizes = np.abs(self.pilot.values).mean(axis=1)
        return self.size * (np.maximum(sizes / sizes[0], 1e-12) if sizes[0] else np.ones_like(sizes))

    def widen(self) -> None:
        self.box = with_walls(self.equation, self._reach, tuple(span.widened() for span in self.box), self.usual)

    def as_multiples(self, probed: np.ndarray) -> np.ndarray:
        """From `probes`, in a last axis, to the lower terms as multiples of 1, u and ∇u, in a first."""
        slopes = np.moveaxis((probed[..., 1:] - probed[..., :1]) / self._nudges, -1, 0)
        return np.concatenate([[probed[..., 0] - self.usual * slopes[0]], slopes])

    def variances(self, y: np.ndarray) -> np.ndarray:
        """Of the noise along each axis, halfway through, in units that make them about 1."""
        dim, horizon = len(self.box), self.study.problem.horizon
        diagonal = self.equation.coefficients(horizon / 2, y, self.usual, 0 * y)[:, dim + 2 :: dim + 1]
        return diagonal * horizon / [(span.width / 2) ** 2 for span in self.box]

    def _probe(self, t: Array, y: Array) -> Array:
        """At the usual u, then with u and each slope nudged. Derivatives would jump where a driver has only a kink."""
        lower = lambda nudge: self.equation.lower(t, y, self.usual + nudge[0], nudge[1:])
        return jax.vmap(lower)(np.vstack([0 * self._nudges, np.diag(self._nudges)]))
