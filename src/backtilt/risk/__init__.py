"""Bounds on a quantity over all models near a baseline. NumPy and SciPy only."""
