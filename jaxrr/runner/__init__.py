"""Compiling kernels, and running them in batches over cores and devices."""
