"""The `read_trials` arguments that describe a study's design, and the columns that they name."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from hierbandit.data.parsing.selection import RowSelector

type Availability = str | Sequence[str] | Mapping[Hashable, str]
type PerArmArgument = Mapping[Hashable, str | float] | Sequence[str | float]

AVAILABLE_BY_GAME = "game"


@dataclass(frozen=True)
class DesignArguments:
    """The arguments of the same names, as passed. Their types are validated on construction."""

    available: Availability | None
    context: str | Sequence[str] | None
    arm_covariates: Mapping[str, PerArmArgument]
    trial_covariates: str | Sequence[str]
    payoffs: PerArmArgument | None
    loss_payoffs: PerArmArgument | None
    scored: str | RowSelector | None

    def __post_init__(self) -> None:
        self._check_available()
        if self.context is not None and not _contains_only_names(self.context, minimum_count=1):
            raise ValueError(f"context={self.context!r} must be a column name or a list of them.")
        if not _contains_only_names(self.trial_covariates, minimum_count=0):
            raise ValueError("trial_covariates= must be a list of column names, as in ['pupil'].")
        if not isinstance(self.arm_covariates, Mapping):
            raise ValueError(
                "arm_covariates= must be a dict from each covariate's name to its columns, as in "
                "{'magnitude': {'left': 'left_magnitude', 'right': 'right_magnitude'}}."
            )
        if self.loss_payoffs is not None and self.payoffs is None:
            raise ValueError("loss_payoffs= requires payoffs=, with each arm's reward.")

    @property
    def payoffs_by_channel(self) -> dict[str, PerArmArgument]:
        """`payoffs` and `loss_payoffs`, if set, by outcome channel."""
        arguments = {"reward": self.payoffs, "loss": self.loss_payoffs}
        return {channel: value for channel, value in arguments.items() if value is not None}

    def list_input_columns(self) -> list[str]:
        """Return the names of the columns of offers and arm covariates."""
        offer_columns = [] if isinstance(self.available, str) else self.available
        arguments = [offer_columns, *self.arm_covariates.values()]
        return [name for argument in arguments for name in list_column_names(argument)]

    def list_payoff_columns(self) -> list[str]:
        """Return the names of the columns of payoffs."""
        return [*list_column_names(self.payoffs), *list_column_names(self.loss_payoffs)]

    def list_trial_columns(self) -> list[str]:
        """Return the names of the columns of contexts, trial covariates and scored rows."""
        scored = list(self.scored) if isinstance(self.scored, Mapping) else self.scored
        arguments = [self.context, self.trial_covariates, scored]
        return [name for argument in arguments for name in list_column_names(argument)]

    def _check_available(self) -> None:
        available = self.available
        if isinstance(available, str):
            is_valid = available == AVAILABLE_BY_GAME
        else:
            columns = list(available.values()) if isinstance(available, Mapping) else available
            is_valid = available is None or _contains_only_names(columns, minimum_count=2)
        if not is_valid:
            raise ValueError(
                f"available={available!r} must be a list of two or more columns of offered labels, "
                "a dict from each of two or more labels to its true/false column, or 'game'."
            )


def is_ordered_collection(argument: object) -> bool:
    """Return whether `argument` is a list, tuple, Index or array, as opposed to a dict or set."""
    is_list_like = pd.api.types.is_list_like(argument, allow_sets=False)
    return is_list_like and hasattr(argument, "__len__") and not isinstance(argument, Mapping)


def list_column_names(argument: object) -> list[str]:
    """Return the strings in `argument`: a string, a list, or the values of a dict."""
    if isinstance(argument, str):
        return [argument]
    return [str(value) for value in _list_values(argument) if isinstance(value, str)]


def _list_values(argument: object) -> list[object]:
    if isinstance(argument, Mapping):
        return list(argument.values())
    return list(argument) if is_ordered_collection(argument) else []  # type: ignore[call-overload]


def _contains_only_names(argument: object, minimum_count: int) -> bool:
    """Return whether `argument` is a string, or a list of at least `minimum_count` strings."""
    if isinstance(argument, str):
        return True
    if not is_ordered_collection(argument):
        return False
    return minimum_count <= len(list_column_names(argument)) == len(_list_values(argument))
