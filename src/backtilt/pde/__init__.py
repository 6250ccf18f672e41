"""Semilinear parabolic problems, and the methods that solve them."""
