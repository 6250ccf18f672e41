"""The problems that may guide work on the solver, a module for each family."""
