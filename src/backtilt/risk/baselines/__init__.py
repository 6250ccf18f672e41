"""Each kind of model, as something that can estimate a quantity's extremes and say how sure that is."""

from typing import Any

from backtilt.errors import InputError
from backtilt.estimate import Tolerance
from backtilt.models.laws import Cumulant, Distribution, Finite, Gaussian, as_model
from backtilt.models.samples import Samples
from backtilt.risk.baselines.base import Baseline
from backtilt.risk.baselines.closed import CumulantBaseline
from backtilt.risk.baselines.finite import FiniteBaseline
from backtilt.risk.baselines.gaussian import GaussianBaseline
from backtilt.risk.baselines.integrated import IntegratedBaseline
from backtilt.risk.baselines.sampled import SampledBaseline


def baseline_of(model: Any, tolerance: Tolerance, seed: int) -> Baseline:
    match model := as_model(model):
        case Samples():
            return SampledBaseline(model)
        case Finite():
            return FiniteBaseline(model)
        case Distribution():
            return IntegratedBaseline(model)
        case Gaussian():
            return GaussianBaseline(model, tolerance, seed)
        case Cumulant():
            return CumulantBaseline(model)
    raise InputError(
        "model",
        "must be Samples, Finite, Gaussian, Cumulant, a scipy.stats distribution or a PDE, "
        f"got {type(model).__name__}. Draws go in Samples(values).",
    )
