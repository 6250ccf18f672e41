"""Formulas: Python expressions that are checked and rebuilt as array operations, never run as Python."""

from backtilt.formula.namespace import Entry, Namespace, Source
from backtilt.formula.points import AtPoints
from backtilt.formula.terms import Formula

__all__ = ["AtPoints", "Entry", "Formula", "Namespace", "Source"]
