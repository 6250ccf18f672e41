"""The frame and the box, chosen to hold every place that is found to matter."""

from dataclasses import dataclass, replace

import numpy as np

from backtilt.pde.grid.equation import Frame
from backtilt.pde.grid.lattice import Span
from backtilt.pde.grid.pushes import FARTHEST, PushedPaths
from backtilt.pde.run import Unsolvable
from backtilt.pde.study import Study

_LONGEST_TAIL = 1e4  # in widths of the core


@dataclass(frozen=True)
class Reach:
    """A frame, a box in it that holds every place found to matter, and some likely places with their times."""

    frame: Frame
    box: tuple[Span, ...]
    times: np.ndarray
    places: np.ndarray


def explore(study: Study, negligible: float) -> Reach:
    """`negligible` is the share of the answer that a place outside the box may have."""
    problem, frame = study.problem, Frame.at_rest(study.problem.process)
    states, radii, gains = PushedPaths(study).follow()
    times = np.broadcast_to(np.linspace(0, problem.horizon, len(states))[:, None], radii.shape)
    ahead = np.maximum.accumulate(gains[::-1])[::-1]
    usable = np.isfinite(states).all(axis=2)
    decisive = usable & (ahead > gains.max() + np.log(negligible))
    if (decisive & (gains > gains.max() - 1) & (radii > 0.9 * FARTHEST)).any():
        raise Unsolvable(
            "places ever farther from x0 decide the answer, so no box holds it and it may be infinite. "
            "Check the driver's sign, or cap the growth of the data."
        )
    matters = decisive | usable & (radii**2 / 2 < -np.log(negligible))
    core = usable & (radii <= 1)
    places = frame.place(times, states)
    velocity = np.nan_to_num(places[-1, 0]) / problem.horizon
    moved = places - times[..., None] * velocity
    helps = np.ptp(moved[matters], axis=0) < 0.6 * np.ptp(places[matters], axis=0)
    places = np.where(helps, moved, places)
    sizes = np.abs(frame.inverse) @ study.scout.pilot.scale
    box = tuple(_span(y[matters], y[core], size) for y, size in zip(np.moveaxis(places, 2, 0), sizes, strict=True))
    some = np.linspace(0, core.sum() - 1, 32).astype(int)
    return Reach(replace(frame, velocity=velocity * helps), box, times[core][some], places[core][some])


def _span(reached: np.ndarray, core: np.ndarray, size: float) -> Span:
    if np.ptp(reached) < 1e-7 * size:
        return Span((-2e-3 * size, 2e-3 * size), 1e-3 * size, still=True)
    width = float(np.ptp(core) or np.ptp(reached) / 5)
    low, high = np.clip([reached.min(), reached.max()], -_LONGEST_TAIL * width, _LONGEST_TAIL * width)
    return Span((min(low, core.min() - width / 2), max(high, core.max() + width / 2)), width)
