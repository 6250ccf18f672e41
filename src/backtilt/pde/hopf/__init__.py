"""The hopf method."""

from backtilt.pde.hopf.method import Hopf

__all__ = ["Hopf"]
