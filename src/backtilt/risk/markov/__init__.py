"""The tilts of Markov chains. Weights are held as logarithms: those of a long queue span far more than a float."""
