"""The latent Gaussian model that every engine reads: its terms, priors and likelihood."""
