"""Format values for error messages."""

from collections.abc import Iterable


def format_values(values: Iterable[object], limit: int = 12) -> str:
    """Join the reprs of at most `limit` of `values`. An ellipsis precedes the last if truncated."""
    reprs = [repr(value) for value in values]
    if len(reprs) > limit:
        reprs = [*reprs[: limit - 1], "...", reprs[-1]]
    return ", ".join(reprs)
