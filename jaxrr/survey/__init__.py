"""Survey weights, sampling and direct estimates."""
