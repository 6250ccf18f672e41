"""The kernels of the bouncy particle and the zig-zag, which find event times exactly by thinning.

If ∇²V is at most L in norm, then t into a flight of velocity p the rate of events is at most (a + L|p|²t)₊, where a is
p·∇V for the bouncy particle and Σ(pᵢ∂ᵢV)₊ for the zig-zag. Events are proposed at that rate, and kept with the
probability true rate / bound. A flight also ends at a refreshment, and at a time at which the path is read.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from backtilt.samplers.chains import Field
from backtilt.samplers.frames import pull, push


class State(NamedTuple):
    """Each chain has its own `clock`. `readings` counts those that it has made in this block."""

    x: Any
    velocity: Any
    potential: Any
    gradient: Any
    clock: Any
    readings: Any


class Settings(NamedTuple):
    """`times` are those of the readings, in (draw, chain) order, and `curvature` is L."""

    frame: Any
    refresh: Any
    curvature: Any
    times: Any


class Noise(NamedTuple):
    """Two exponentials and a uniform for each flight, and a velocity for each refreshment."""

    exponentials: Any
    uniforms: Any
    velocities: Any


class Log(NamedTuple):
    """The readings, with one spare row; and for each chain some counts, and the largest curvature that it has met."""

    points: Any
    potentials: Any
    curvature: Any
    refreshments: Any
    proposals: Any
    events: Any


def _flights(zigzag: bool, field: Field, state: State, log: Log, settings: Settings, noise: Noise, span: Any) -> Any:
    """Fly until all readings are made, L is exceeded, or this span of the noise is spent. Gives also the next row."""

    def unfinished(carry: tuple[State, Log, Any]) -> Any:
        state, log, count = carry
        supplied = (count < span[1]) & (log.refreshments.max() < len(noise.velocities))
        return supplied & (state.readings.min() < len(settings.times)) & (log.curvature <= settings.curvature).all()

    def fly(carry: tuple[State, Log, Any]) -> tuple[State, Log, Any]:
        state, log, count = carry
        drawn = Noise(noise.exponentials[count], noise.uniforms[count], noise.velocities)
        return *_flight(zigzag, field, state, log, settings, drawn), count + 1

    return jax.lax.while_loop(unfinished, fly, (state, log, span[0]))


bouncy_flights, zigzag_flights = partial(_flights, False), partial(_flights, True)


def _flight(zigzag: bool, field: Field, state: State, log: Log, settings: Settings, noise: Noise) -> tuple[State, Log]:
    p, chains, last = state.velocity, jnp.arange(len(state.x)), len(settings.times) - 1
    rate_at = lambda gradient: jnp.sum(jnp.maximum(p * gradient, 0) if zigzag else p * gradient, axis=1)
    speed = p.shape[1] if zigzag else jnp.sum(p**2, axis=1)
    start, slope = rate_at(state.gradient), settings.curvature * speed
    active = state.readings <= last
    to_proposal = first_arrival(start, slope, noise.exponentials[0])
    to_refreshment = noise.exponentials[1] / settings.refresh
    to_reading = settings.times[jnp.minimum(state.readings, last), chains] - state.clock
    time = jnp.where(active, jnp.minimum(jnp.minimum(to_proposal, to_refreshment), to_reading), 0)
    read = active & (to_reading <= time)
    proposed = active & ~read & (to_proposal <= to_refreshment)
    refreshed = active & ~read & ~proposed

    x = state.x + time[:, None] * push(settings.frame, p)
    potential, gradient = field(x)
    gradient = pull(settings.frame, gradient)
    level = noise.uniforms * (start + slope * time)
    event = proposed & (level < rate_at(gradient))
    turned = _flipped(p, gradient, level) if zigzag else _reflected(p, gradient)
    velocity = jnp.where(event[:, None], turned, p)
    velocity = jnp.where(refreshed[:, None], noise.velocities[log.refreshments, chains], velocity)
    after = State(x, velocity, potential, gradient, state.clock + time, state.readings + read)
    # A row is overwritten until the flight that ends at its reading moves the chain on to the next.
    write = lambda rows, new: rows.at[state.readings, chains].set(new, unique_indices=True, mode="promise_in_bounds")
    return after, Log(
        write(log.points, x),
        write(log.potentials, potential),
        jnp.maximum(log.curvature, _curvature(zigzag, state, after, time, speed, slope)),
        log.refreshments + refreshed,
        log.proposals + proposed,
        log.events + event,
    )


def first_arrival(start: Any, slope: Any, exponential: Any) -> Any:
    """The t at which the integral of (start + slope·t)₊ reaches the exponential."""
    rate = jnp.maximum(start, 0)
    return (rate - start) / slope + 2 * exponential / (rate + jnp.sqrt(rate**2 + 2 * slope * exponential))


def _reflected(p: Any, gradient: Any) -> Any:
    return p - (2 * jnp.sum(p * gradient, axis=1) / jnp.sum(gradient**2, axis=1))[:, None] * gradient


def _flipped(p: Any, gradient: Any, level: Any) -> Any:
    """Flip the coordinate at which the running sum of the rates passes the level: first its group, then within that.

    Two short running sums, as products with a triangle, are several times faster than one long one.
    """
    chains, dim = p.shape
    size = math.isqrt(dim - 1) + 1
    rates = jnp.pad(jnp.maximum(p * gradient, 0), ((0, 0), (0, size * size - dim))).reshape(chains, size, size)
    triangle, totals = np.tri(size).T, rates.sum(axis=2)
    passed = totals @ triangle <= level[:, None]
    group, rest = jnp.minimum(passed.sum(axis=1), size - 1), level - jnp.sum(totals * passed, axis=1)
    within = jnp.sum(rates[jnp.arange(chains), group] @ triangle <= rest[:, None], axis=1)
    return jnp.where(jnp.arange(dim) == (group * size + within)[:, None], -p, p)


def _curvature(zigzag: bool, before: State, after: State, time: Any, speed: Any, slope: Any) -> Any:
    """The least L that explains a flight, less a margin for rounding; NaN or infinite if the potential is.

    The change of V is held to the trapezium rule's error bound as well. That shows a jump or a narrow bump between
    the flight's ends, which the gradients there do not.
    """
    p = before.velocity
    rise = p * (after.gradient - before.gradient)
    bend = jnp.sum(jnp.abs(rise), axis=1) if zigzag else jnp.abs(jnp.sum(rise, axis=1))
    gap = after.potential - before.potential - time * jnp.sum(p * (after.gradient + before.gradient), axis=1) / 2
    time = jnp.maximum(time, 1e-100)
    by_gradient = (bend - 1e-6 * jnp.sqrt(slope)) / time
    by_potential = 4 * (jnp.abs(gap) - 1e-6 - 1e-12 * jnp.abs(before.potential)) / time**2
    return jnp.maximum(by_gradient, by_potential) / speed
