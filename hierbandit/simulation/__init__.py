"""Simulate agents on a task or on a recorded study."""
