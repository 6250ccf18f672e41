"""Model risk for diffusions. With K(c) = log E exp(c F), K(c)/c solves the PDE whose driver has (c/2)|z|² added."""
