"""Which model to fit: the settings, the default and published terms, and users' priors."""
