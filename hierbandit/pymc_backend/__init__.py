"""The PyMC model and the likelihood Op."""
