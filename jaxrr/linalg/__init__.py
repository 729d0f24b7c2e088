"""The design matrix of a model, and the solver for the joint precision of its effects."""
