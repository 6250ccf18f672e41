"""Formulas: Python expressions that are checked and rebuilt as array operations, never run as Python."""

from backtilt.formula.namespace import Entry, Namespace, Source
from backtilt.formula.terms import Formula

__all__ = ["Entry", "Formula", "Namespace", "Source"]
