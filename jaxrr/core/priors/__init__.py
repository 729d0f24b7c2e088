"""Priors of effects, and of the hyperparameters that those priors have."""
