"""Contrasts, slopes, reliability and pessimism."""
