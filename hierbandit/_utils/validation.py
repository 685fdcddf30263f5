"""Validation of arguments."""

from numbers import Integral


def check_count(name: str, value: object, minimum: int) -> None:
    """Raise a ValueError unless `value`, the argument `name`, is an integer >= `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, but got {value!r}.")
