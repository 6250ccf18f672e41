"""The problem: mathematics only, no numerics."""

from typing import Any

import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.models.arguments import number
from backtilt.models.diffusions import Process
from backtilt.models.functions import Function


class PDE:
    """u_t + μ·∇u + ½ tr(σσᵀ∇²u) − r u + f(t, x, u, z) = 0 with u(T, x) = g(x) and z = σᵀ∇u.

    Args:
        process: gives μ, σ and the point x0 at which the answer u(0, x0) is wanted.
        horizon: T.
        terminal: g, a function of one point x.
        driver: f, a function that takes by name any of `t`, `x`, `u`, `z` and `grad` (∇u).
        discount: r, a function that takes by name any of `t` and `x`.
        initial: in place of `terminal`, poses u_t = μ·∇u + ½ tr(σσᵀ∇²u) − r u + f with u(0, x) = initial(x).
            The answer is then u(T, x0), and every time that goes in or comes out runs forward.

    Write the functions with `jax.numpy`. A number stands for a constant function.
    """

    def __init__(
        self,
        process: Process,
        horizon: float,
        *,
        terminal: Any = None,
        driver: Any = 0.0,
        discount: Any = 0.0,
        initial: Any = None,
    ) -> None:
        if not isinstance(process, Process):
            raise InputError(
                "process", f"must be a Brownian, Geometric, OrnsteinUhlenbeck or Diffusion, got {process!r}."
            )
        if (terminal is None) == (initial is None):
            raise InputError("terminal", "give exactly one of terminal (u at the horizon) and initial (u at 0).")
        self.horizon = number("horizon", horizon)
        self.forward = initial is not None
        #: Runs on the backward clock, as do the times that `f` takes.
        self.process = process.reversed(self.horizon) if self.forward else process
        point, place = {"x": (process.dim,)}, {"t": (), "x": (process.dim,)}
        self.data = Function("initial", initial, point) if self.forward else Function("terminal", terminal, point)
        self.discount = Function("discount", discount, place)
        self.driver = Function("driver", driver, place | {"u": (), "z": (process.noises,), "grad": (process.dim,)})
        for function in (self.data, self.discount, self.driver):
            function.require_scalar()

    @property
    def dim(self) -> int:
        return self.process.dim

    def state(self, x: np.ndarray) -> np.ndarray:
        return self.process.state(x)

    def clock(self, t: Any) -> Any:
        """The user's time from the backward clock's, on which the data sit at the horizon; and back."""
        return self.horizon - t if self.forward else t

    def g(self, state: Array) -> Array:
        return self.data(x=self.process.position(state)).reshape(())

    def f(self, t: Array, state: Array, u: Array, z: Array) -> Array:
        """The whole driver, discount included, on the backward clock and in the process's state."""
        time, x = self.clock(t), self.process.position(state)
        grad = self.gradient_from_z(t, state, z) if self.driver.takes("grad") else None
        value = self.driver(t=time, x=x, u=u, z=z, grad=grad).reshape(())
        if self.discount.is_zero:
            return value
        return value - self.discount(t=time, x=x).reshape(()) * u

    def gradient_from_z(self, t: Array, state: Array, z: Array) -> Array:
        return self.process.gradient_in_x(state, self.process.volatility_at(t, state).from_z(z))

    def unseen(self, t: Array, state: Array, gradient: Array) -> Array:
        """The part of a gradient in the state that z does not determine: zero unless σ is singular."""
        volatility = self.process.volatility_at(t, state)
        return gradient - volatility.from_z(volatility.to_z(gradient))
