"""Parse a table of cells into choices, outcomes and games."""
