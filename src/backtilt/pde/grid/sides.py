"""The boundary data on a lattice's sides."""

from functools import partial

import numpy as np

from backtilt.pde.grid.averages import Averages
from backtilt.pde.grid.landmarks import FENCE
from backtilt.pde.grid.lattice import Lattice, lagrange
from backtilt.pde.grid.setting import Setting

#: The shares of a step at which the data are read, and what turns their changes into the powers of a cubic rate.
_SHARES = 0.5 - (0.5 - 1e-9) * np.cos(np.pi * np.arange(5) / 4)
_TO_RATE = np.arange(1, 5)[:, None] * np.linalg.inv(np.vander(_SHARES, increasing=True))[1:]


class Sides:
    """Kinks, jumps and spikes along a side are sought at the `moments`, with about `samples` points in all.

    Attributes:
        timed: whether the data on the nodes may change.
        missed: by moment and node, what the nodes miss of the data; None if nothing.
        noise, spike: as for `Averages`.
    """

    def __init__(
        self, setting: Setting, lattice: Lattice, moments: np.ndarray, samples: int, rng: np.random.Generator
    ) -> None:
        self._equation, self._held, form = setting.equation, lattice.held, setting.study.structure.boundary
        self._points, uses = lattice.points[self._held.ravel()], form.uses if form else frozenset()
        self.timed = "t" in uses or bool(uses and self._equation.frame.velocity.any())
        self._moments = moments if self.timed else moments[:1]
        self.missed: np.ndarray | None = None
        self.noise = self.spike = 0.0
        for axis, end in lattice.sides if "x" in uses and lattice.dim > 1 else ():
            others = [k for k in range(lattice.dim) if k != axis]
            face, height = Lattice([lattice.axes[k] for k in others]), lattice.axes[axis].nodes[end]
            for index, t in enumerate(self._moments):
                field, share = partial(self._on_face, t, axis, height), len(lattice.sides) * len(self._moments)
                found = Averages(field, face, samples // share, setting, rng, axes=others)
                self.noise, self.spike = max(self.noise, found.noise), max(self.spike, found.spike)
                if found.corrections.any():
                    self.missed = np.zeros((len(self._moments), *lattice.shape)) if self.missed is None else self.missed
                    np.moveaxis(self.missed[index], axis, 0)[end] += found.corrections[..., 0]

    def imposed(self, u: np.ndarray, t: float) -> np.ndarray:
        """A copy of u with the data at t on the sides."""
        u = u.copy()
        if len(self._points):
            u[self._held] = self._at(np.array([t]))[0]
        return u

    def course(self, u: np.ndarray, t: float, length: float) -> tuple[np.ndarray, np.ndarray | None]:
        """u for a step back from t; and by power of the share of that step, the rate at which the sides change.

        The sides are stepped like every other node, since exact data beside inexact stages would cost two orders.
        """
        if not self.timed:
            return u, None
        data, u, rates = self._at(t - length * _SHARES), u.copy(), np.zeros((len(_TO_RATE), *u.shape))
        u[self._held] = data[0]
        if length > FENCE * self._equation.problem.horizon:  # or it may hold a jump, which no polynomial follows
            rates[:, self._held] = _TO_RATE @ (data - data[0]) / length
        return u, rates

    def _at(self, times: np.ndarray) -> np.ndarray:
        count = len(self._points)
        data = self._equation.boundary(np.repeat(times, count), np.tile(self._points, (len(times), 1)))
        missed = 0 if self.missed is None else lagrange(self._moments, times) @ self.missed[:, self._held]
        return data.reshape(len(times), count) + missed

    def _on_face(self, t: float, axis: int, height: float, y: np.ndarray) -> np.ndarray:
        return self._equation.boundary(t, np.insert(y, axis, height, axis=1))[:, None]
