"""Warm-up adaptation and the search for posterior modes."""
