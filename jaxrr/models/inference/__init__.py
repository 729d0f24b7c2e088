"""From records and a model to posterior draws."""
