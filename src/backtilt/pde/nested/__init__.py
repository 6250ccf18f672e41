"""Methods that sample the solution inside the driver: multilevel Picard and branching diffusions."""

from backtilt.pde.nested.branching import Branching
from backtilt.pde.nested.picard import Picard

__all__ = ["Branching", "Picard"]
