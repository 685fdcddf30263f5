"""Model files and fit files."""
