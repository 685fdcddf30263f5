"""Recovery and power analyses on simulated studies."""
