"""The likelihood backend that computes each distinct history of an arm once."""
