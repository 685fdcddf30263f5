"""Analyses of fitted models: effects, checks, comparison and study planning."""
