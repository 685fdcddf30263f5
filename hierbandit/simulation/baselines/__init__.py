"""Baseline agents for comparison with subjects and models. They are simulated, never fitted."""
