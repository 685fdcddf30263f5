"""Maximum likelihood and maximum a posteriori estimation."""
