"""Estimating and planning for a sensitive proportion."""
