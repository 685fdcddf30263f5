"""Fitted models and their pointwise log-likelihood."""
