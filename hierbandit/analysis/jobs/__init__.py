"""Run many fits in parallel, with resumable results."""
