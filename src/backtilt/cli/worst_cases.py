"""The worst-case models behind some bounds: in words, as JSON and as a table."""

import csv
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from backtilt.errors import InputError
from backtilt.models.laws import Finite, Gaussian
from backtilt.risk.baselines.integrated import Reweighted
from backtilt.risk.results import Bounds, Curve, Stress

Models = Mapping[str, Any]
_SHOWN = 3


def require_writable(path: Path | None, inputs: Iterable[str | None]) -> None:
    """Checked before the work, so that none is lost."""
    if path is None:
        return
    if path.suffix.lower() != ".csv" or os.path.isdir(path) or not os.access(path.parent, os.W_OK):
        raise InputError("--worst", f"must name a .csv file in a folder that can be written to, got {str(path)!r}.")
    if os.path.exists(path) and any(name and os.path.exists(name) and path.samefile(name) for name in inputs):
        raise InputError("--worst", "names the file that is read. Choose another name.")


def gather(found: Bounds | Curve | Stress) -> Models:
    """By name, those of the largest budget."""
    if isinstance(found, Curve):
        found = found[int(found.budgets.argmax())]
    bounds = {"nearest": found.budget} if isinstance(found, Stress) else {"lower": found.lower, "upper": found.upper}
    return {name: bound.worst for name, bound in bounds.items() if bound.worst is not None}


def _drifts(models: Models) -> Models:
    return {name: model for name, model in models.items() if hasattr(model, "extra_drift")}


def to_dict(models: Models) -> dict[str, Any]:
    return {
        name: {
            "mean": model.mean.to_dict(),
            "entropy": model.entropy.to_dict(),
            "shares": model.shares.tolist(),
            "mean_drift": model.mean_drift.tolist(),
        }
        for name, model in _drifts(models).items()
    }


def describe(models: Models, written: str | None) -> list[tuple[str, str]]:
    rows = []
    for name, model in _drifts(models).items():
        leaders = np.argsort(-model.shares)[:_SHOWN]
        carriers = ", ".join(f"x[{j}] {model.shares[j]:.1%} ({model.mean_drift[j]:+.3g})" for j in leaders)
        text = (
            f"The {name} model, simulated, has the mean {model.mean.figures} and the relative entropy "
            f"{model.entropy.figures}. Largest shares of that, with the mean extra drift: {carriers}."
        )
        rows.append(("worst case", text))
    return rows + ([("written", written)] if written else [])


def write(path: Path, models: Models) -> str:
    """Gives a line that says what was written."""
    if not models:
        return "nothing: no worst-case model is known for these bounds"
    tables = {name: _columns(model) for name, model in models.items()}
    try:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["model", *next(iter(tables.values()))])
            for name, columns in tables.items():
                writer.writerows([name, *row] for row in zip(*(c.tolist() for c in columns.values()), strict=True))
    except OSError as error:
        raise InputError("--worst", f"cannot be written: {error.strerror}.") from None
    return f"the {' and '.join(models)} model{'s' * (len(models) > 1)}, to {path}"


def _columns(model: Any) -> dict[str, np.ndarray]:
    if isinstance(model, Finite | Reweighted):
        points = model.points.reshape(len(model.points), -1).T
        names = ["value"] if len(points) == 1 else [f"x{j + 1}" for j in range(len(points))]
        return dict(zip(names, points, strict=True)) | {"probability": model.probabilities}
    if isinstance(model, Gaussian):
        covariances = {f"covariance{j}": column for j, column in enumerate(model.covariance)}
        return {"coordinate": np.arange(model.dim), "mean": model.mean} | covariances
    return {"coordinate": np.arange(len(model.shares)), "share": model.shares, "mean_drift": model.mean_drift}
