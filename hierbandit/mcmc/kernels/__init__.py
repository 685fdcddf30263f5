"""Markov transition kernels."""
