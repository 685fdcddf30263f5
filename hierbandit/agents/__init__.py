"""Learners, policies, their parameters, and the trial step that combines them."""
