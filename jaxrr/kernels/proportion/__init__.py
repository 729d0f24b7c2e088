"""Samplers for the share who have a sensitive trait, without covariates."""
