"""The sampler and its convergence diagnostics."""
