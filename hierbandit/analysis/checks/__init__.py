"""Predictive checks, prior sensitivity and the contract of a rule."""
