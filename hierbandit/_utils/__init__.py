"""General utilities that do not depend on bandits or models."""
