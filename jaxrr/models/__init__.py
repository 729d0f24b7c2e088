"""Unit-level models: from a formula and a table to labelled draws and domain estimates."""
