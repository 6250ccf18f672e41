"""The grid method."""

from backtilt.pde.grid.method import Grid

__all__ = ["Grid"]
