"""Priors, formulas, design matrices and the hierarchy, without any backend."""
