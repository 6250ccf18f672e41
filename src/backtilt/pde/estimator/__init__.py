"""Estimates from fresh paths, with or without a network to guide them: the part that several methods share."""
