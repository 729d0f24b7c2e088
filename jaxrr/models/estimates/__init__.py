"""From posterior draws to estimates for domains, rows and covariates."""
