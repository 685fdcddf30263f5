"""A wrapper that applies a learner to wins and to losses separately."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.learners.base import Belief, Learner
from hierbandit.agents.parameters import Parameter

CHANNELS = ("win", "loss")
_FORWARDED_ATTRIBUTES = ("accepts", "drifts", "couples", "marked_arm", "starts_at_rest")

type Pair = tuple[Any, ...]
"""One item for the win channel, and one for the loss channel."""


@dataclass(frozen=True, eq=False)
class WinLoss(Learner[Pair]):
    """Two copies of a learner: one estimates an arm's win, and the other its loss.

    An arm's value is the first estimate minus the second. A learner is wrapped automatically
    wherever trials have losses, so this class is needed only for ``separate``.

    Parameters
    ----------
    learner
        The learner to wrap, such as ``hb.HGF()``.
    separate
        The parameters in which the copies differ. Each is replaced by two, whose names end in
        ``_win`` and ``_loss``.
    """

    learner: Learner[Any]
    separate: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.learner, Learner) or isinstance(self.learner, WinLoss):
            raise TypeError(f"WinLoss needs a learner such as hb.HGF(), not {self.learner!r}.")
        requested_names = [self.separate] if isinstance(self.separate, str) else list(self.separate)
        known_names = [parameter.name for parameter in self.learner.parameters]
        if unknown_names := [name for name in requested_names if name not in known_names]:
            raise ValueError(
                f"{self.learner} has no parameter {unknown_names[0]!r} to separate. "
                f"Its parameters are {', '.join(known_names)}."
            )
        vars(self)["separate"] = tuple(name for name in known_names if name in requested_names)
        parameters = dict.fromkeys(
            self._get_channel_parameter(parameter, channel)
            for parameter in self.learner.parameters
            for channel in CHANNELS
        )
        high_outcome, low_outcome = self.learner.extremes
        self.set_derived_attributes(
            WinLoss,
            parameters=tuple(parameters),
            extremes=((high_outcome, low_outcome), (low_outcome, high_outcome)),
            **{name: getattr(self.learner, name) for name in _FORWARDED_ATTRIBUTES},
        )

    @property
    def is_user_defined(self) -> bool:
        """Whether this class or the wrapped learner is user-defined."""
        return super().is_user_defined or self.learner.is_user_defined

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The covariates that this class or the wrapped learner reads."""
        return tuple(dict.fromkeys([*super().covariate_names, *self.learner.covariate_names]))

    @property
    def can_share_histories(self) -> bool:
        """Whether the wrapped learner can, and no subclass changes the wrapper."""
        return self.learner.can_share_histories and not super().is_user_defined

    def __str__(self) -> str:
        return f"win/loss {self.learner}"

    def prepare(self, values: Values, horizon: int) -> Values:
        """Add the wrapped learner's prepared values for each channel, under the channel's name."""
        prepared = {
            channel: self.learner.prepare(self._select_channel_values(values, channel), horizon)
            for channel in CHANNELS
        }
        return {**values, **prepared}

    def start(self, values: Values) -> Pair:
        """Return the initial state of both channels."""
        return self._map_channels(self.learner.start, values)

    def update(self, values: Values, state: Pair, outcome: Pair) -> Pair:
        """Update one channel with the win, and the other with the magnitude of the loss."""
        return self._map_channels(self.learner.update, values, state, outcome)

    def idle(self, values: Values, state: Pair, n_trials: Array) -> Pair:
        """Advance both channels by `n_trials`."""
        return self._map_channels(self.learner.idle, values, state, (n_trials, n_trials))

    def infer(self, values: Values, state: Pair, chosen: Pair, outcome: Pair) -> Pair:
        """Apply the wrapped learner's `infer` within each channel."""
        return self._map_channels(self.learner.infer, values, state, chosen, outcome)

    def belief(self, values: Values, state: Pair) -> Belief:
        """Return the expected win minus the expected loss, with no `log_mean` or `variance`."""
        win, loss = self._map_channels(self.learner.belief, values, state)
        return Belief(win.mean - loss.mean)

    def details(self, values: Values, state: Pair) -> dict[str, Array]:
        """Return each channel's mean and details, prefixed with the channel's name."""
        columns = {}
        for channel, channel_state in zip(CHANNELS, state, strict=True):
            channel_values = self._get_channel_values(values, channel)
            columns[channel] = self.learner.belief(channel_values, channel_state).mean
            columns |= _prefix_keys(channel, self.learner.details(channel_values, channel_state))
        return columns

    def errors(self, values: Values, state: Pair, outcome: Pair) -> dict[str, Array]:
        """Return the win's prediction error minus the loss's, and then each channel's."""
        win_errors, loss_errors = self._map_channels(self.learner.errors, values, state, outcome)
        net_errors = {name: win_errors[name] - loss_errors[name] for name in win_errors}
        return net_errors | _prefix_keys("win", win_errors) | _prefix_keys("loss", loss_errors)

    def get_linear_variant(self) -> "WinLoss":
        """Wrap the learner's linear variant."""
        return self.copy_with(learner=self.learner.select_linear_variant())

    def get_horizons(self, max_horizon: int) -> tuple[int, ...]:
        """Return the wrapped learner's horizons."""
        return self.learner.get_horizons(max_horizon)

    def get_fast_variant(self, horizon: int) -> "WinLoss | None":
        """Wrap the learner's fast variant, if it has one."""
        variant = self.learner.get_fast_variant(horizon)
        return None if variant is None else self.copy_with(learner=variant)

    def reset_state(self, values: Values, state: Pair, mask: Array) -> Pair:
        """Reset both channels where `mask` is true."""
        return self._map_channels(self.learner.reset_state, values, state, (mask, mask))

    def summarize_state(self, state: Pair) -> Pair:
        """Summarize both channels."""
        return tuple(map(self.learner.summarize_state, state))

    def _get_channel_parameter(self, parameter: Parameter, channel: str) -> Parameter:
        """Return the wrapper's parameter that supplies the learner's `parameter` in `channel`."""
        if parameter.name not in self.separate:
            return parameter
        return replace(parameter, name=f"{parameter.name}_{channel}")

    def _select_channel_values(self, values: Values, channel: str) -> Values:
        """Return the `values` of `channel`, under the wrapped learner's parameter names."""
        source_keys = {"is_marked": "is_marked"}
        for parameter in self.learner.parameters:
            source = self._get_channel_parameter(parameter, channel)
            source_keys[parameter.name] = source.name
            source_keys[parameter.complement_name] = source.complement_name
        return {name: values[key] for name, key in source_keys.items() if key in values}

    def _get_channel_values(self, values: Values, channel: str) -> Values:
        """Return the prepared values of `channel`, with any covariates that `values` has."""
        names = [name for name in self.learner.covariate_names if name in values]
        return {**values[channel], **{name: values[name] for name in names}}

    def _map_channels(self, method: Callable[..., Any], values: Values, *arguments: Pair) -> Pair:
        """Call `method` for each channel, with that channel's values and items of `arguments`."""
        by_channel = (self._get_channel_values(values, channel) for channel in CHANNELS)
        return tuple(map(method, by_channel, *arguments))


def _prefix_keys(channel: str, columns: dict[str, Array]) -> dict[str, Array]:
    return {f"{channel}_{name}": column for name, column in columns.items()}
