"""One run of the solver on one case, and the file in which runs are kept."""

import json
import math
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import backtilt as bt
from benchmarks.calibration.case import Case

SETTINGS = ("loose", "tight", "cut")


@dataclass(frozen=True)
class Run:
    """Errors, half-widths and their parts are relative to the true value. None is what could not be had."""

    name: str
    dim: int
    setting: str
    seed: int
    status: str
    seconds: float
    truth: float
    truth_uncertainty: float
    error: float | None
    half_width: float | None
    parts: dict[str, float] | None
    gradient_error: float | None
    gradient_covered: float | None
    reason: str | None

    @property
    def half_widths_off(self) -> float | None:
        """The error in half-widths, less what the truth's own uncertainty could explain."""
        if self.error is None or self.half_width is None:
            return None
        excess = max(abs(self.error) - self.truth_uncertainty, 0.0)
        if self.half_width == 0:
            return math.inf if excess else 0.0
        return excess / self.half_width


def run(case: Case, setting: str, seed_offset: int = 0, method: str = "deep") -> Run:
    # No run reaches the cut setting's tolerance, so its time limit is what ends it.
    rtol, limit = {"loose": (10 * case.tight, 30), "tight": (case.tight, 30), "cut": (1e-7, 5)}[setting]
    # The binomial test needs independent runs, so cases do not share seeds either.
    seed = zlib.crc32(f"{case.name} {setting} {seed_offset}".encode()) >> 1
    return measure(case, setting, seed, bt.solve(case.problem, method, rtol=rtol, time_limit=limit, seed=seed))


def measure(case: Case, setting: str, seed: int, solution: bt.Solution) -> Run:
    truth, estimate, gradient = case.truth, solution.estimate, solution.gradient_estimate
    size, parts = abs(truth.value), estimate.parts
    gradient_error = gradient_covered = None
    if gradient is not None:
        gradient_error = float(np.linalg.norm(gradient.value - truth.gradient) / np.linalg.norm(truth.gradient))
        outside = np.maximum(gradient.low - truth.gradient, truth.gradient - gradient.high)
        gradient_covered = float(np.mean(outside <= truth.gradient_uncertainty))
    return Run(
        name=case.name,
        dim=case.dim,
        setting=setting,
        seed=seed,
        status=estimate.status,
        seconds=float(solution.seconds),
        truth=truth.value,
        truth_uncertainty=truth.uncertainty / size,
        error=None if estimate.value is None else (float(estimate.value) - truth.value) / size,
        half_width=parts and float(parts.total) / size,
        parts=parts and {name: float(part) / size for name, part in asdict(parts).items()},
        gradient_error=gradient_error,
        gradient_covered=gradient_covered,
        reason=estimate.reason,
    )


def append(path: Path, run: Run) -> None:
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(asdict(run)), file=file)


def load(path: Path) -> list[Run]:
    return [Run(**json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
