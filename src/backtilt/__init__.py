"""High-dimensional semilinear PDEs and BSDEs, solved with an interval that holds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from backtilt.errors import InputError as InputError
    from backtilt.estimate import Estimate as Estimate
    from backtilt.files.problems import read_problem as read_problem
    from backtilt.models.diffusions import Brownian as Brownian
    from backtilt.models.diffusions import Diffusion as Diffusion
    from backtilt.models.diffusions import Geometric as Geometric
    from backtilt.models.diffusions import OrnsteinUhlenbeck as OrnsteinUhlenbeck
    from backtilt.pde.classic import DeepClassic as DeepClassic
    from backtilt.pde.deep import Deep as Deep
    from backtilt.pde.problem import PDE as PDE
    from backtilt.pde.solution import Interrupted as Interrupted
    from backtilt.pde.solution import Solution as Solution
    from backtilt.pde.solve import solve as solve

# Names load on first use, so that `backtilt --help` and code that needs no network never import JAX.
_HOMES = {
    "Brownian": "models.diffusions",
    "Deep": "pde.deep",
    "DeepClassic": "pde.classic",
    "Diffusion": "models.diffusions",
    "Estimate": "estimate",
    "Geometric": "models.diffusions",
    "InputError": "errors",
    "Interrupted": "pde.solution",
    "OrnsteinUhlenbeck": "models.diffusions",
    "PDE": "pde.problem",
    "Solution": "pde.solution",
    "read_problem": "files.problems",
    "solve": "pde.solve",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'backtilt' has no attribute {name!r}")
    return getattr(import_module(f"backtilt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
