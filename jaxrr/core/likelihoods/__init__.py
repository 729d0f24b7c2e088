"""Likelihoods: how a cell's linear predictor gives the distribution of its answers."""
