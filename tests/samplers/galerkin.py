"""The kinetic samplers' generators on a line, as matrices on polynomials in position and velocity."""

import numpy as np
from numpy.polynomial import hermite_e

import backtilt as bt

LINE = np.linspace(-12, 12, 4801)


def basis(points, density, count):
    """Functions that give the matrices of multiplying by some values, and of differentiating."""
    roots = np.sqrt(density / density.sum())[:, None]
    values, triangle = np.linalg.qr(roots * hermite_e.hermevander(points, count - 1))
    slopes = roots * hermite_e.hermeval(points, hermite_e.hermeder(np.eye(count))).T @ np.linalg.inv(triangle)
    return lambda factor: values.T @ (factor[:, None] * values), values.T @ slopes


def generator(sampler, potential):
    """G, the average over velocities, and the matrix of multiplying by a function of position."""
    force, flips = np.gradient(potential(LINE), LINE, edge_order=2), isinstance(sampler, bt.ZigZag)
    speeds, count = (np.array([-1.0, 1.0]), 2) if flips else (LINE, 12)
    times_q, d_q = basis(LINE, np.exp(-potential(LINE)), 16)
    times_p, d_p = basis(speeds, np.exp(-(speeds**2) / 2), count)
    same, average = np.eye(16), np.diag(np.arange(count) == 0) * 1.0
    found = np.kron(d_q, times_p(speeds))
    if isinstance(sampler, bt.ZigZag | bt.BouncyParticle):
        turn = np.diag((-1.0) ** np.arange(count) - 1)
        found += np.kron(times_q(np.abs(force)), times_p(np.abs(speeds)) @ turn) / 2
        found += np.kron(times_q(force), times_p(speeds) @ turn) / 2
    else:
        found -= np.kron(times_q(force), d_p)
    noise = -d_p.T @ d_p if isinstance(sampler, bt.Underdamped) else average - np.eye(count)
    found += sampler.rate * np.kron(same, noise)
    return found, np.kron(same, average), lambda f: np.kron(times_q(f(LINE)), np.eye(count))
