"""Bounds on a long-run mean from functional inequalities, and the constants of those inequalities."""
