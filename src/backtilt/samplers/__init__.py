"""Markov chain samplers, and what can be guaranteed of their averages."""
