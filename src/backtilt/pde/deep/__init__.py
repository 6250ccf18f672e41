"""The deep method."""

from backtilt.pde.deep.method import Deep

__all__ = ["Deep"]
