"""The empirical simulation: estimators judged on repeated samples of a known population."""
