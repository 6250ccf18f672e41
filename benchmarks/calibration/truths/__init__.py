"""The ways in which a true value is computed. None of them uses the solver."""
