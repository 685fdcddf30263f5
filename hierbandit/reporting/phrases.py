"""Counts and lists in English sentences."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def join_with_and(items: Iterable[str]) -> str:
    """Return `items` in the form "a, b and c", or an empty string if there are none."""
    *leading, last = list(items) or [""]
    return f"{', '.join(leading)} and {last}" if leading else last
