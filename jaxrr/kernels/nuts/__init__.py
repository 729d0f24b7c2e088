"""The No-U-Turn sampler on a model's marginal pseudo-likelihood."""
