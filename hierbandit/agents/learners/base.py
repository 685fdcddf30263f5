"""The learner interface."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import Values
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.rules import Rule

PRIOR_MEAN = Parameter("prior_mean", "logit", "Normal(0, 1.5)", open_range=True)
PRIOR_WEIGHT = Parameter("prior_weight", "log", "Normal(1.5, 1)", shared=True, open_range=True)
_OPTIMIZATION_HOOKS = ("get_horizons", "get_fast_variant", "reset_state", "summarize_state")


class Belief(NamedTuple):
    """A learner's estimate of an arm's reward.

    Attributes
    ----------
    mean
        The expected reward: the arm's value.
    log_mean
        The logarithm of `mean`, which may stay finite where `mean` underflows. None if the mean
        can be negative.
    variance
        The posterior variance of the arm's mean reward. None if the learner has no density over it.
    """

    mean: Array
    log_mean: Any = None
    variance: Any = None


class Gaussian(NamedTuple):
    """The state of a learner whose belief is a normal distribution."""

    mean: Array
    variance: Array


type Outcomes = Literal["any", "binary", "signed"]


@dataclass(frozen=True, eq=False)
class Learner[State](Rule):
    """A rule that updates the belief about one arm, under one set of parameter values.

    The methods are pure, elementwise JAX functions: given arrays in place of scalars, they treat
    each element as another arm. A state is a JAX pytree. A leaf that holds a vector for each arm
    has that vector on its first axis.

    The `required_covariates` of the current trial are in ``values`` for every method but `start`
    and `prepare`. `idle` also applies to arms that are not on offer, so it has no arm covariates.

    Attributes
    ----------
    parameters
        The parameters that the methods read from ``values``.
    accepts
        ``"any"`` for unrestricted outcomes. Otherwise outcomes must have two levels, which are
        encoded as 0 and 1 if ``"binary"``, and as -1 and 1 if ``"signed"``.
    net
        Whether it learns from the win minus the loss, and not from two separate channels.
    drifts
        Whether `idle` changes a state; by default, whether the class defines it. If not, histories
        that differ only in timing are merged.
    couples
        Whether an outcome also changes unobserved arms; by default, whether the class defines
        `infer`.
    marked_arm
        The label of an arm that it treats differently. ``values["is_marked"]`` is true for it.
    starts_at_rest
        Whether the initial state is a fixed point of `idle`. A subclass does not inherit it.
    extremes
        The encoded outcomes of a win and of a loss.
    """

    accepts: ClassVar[Outcomes] = "any"
    net: ClassVar[bool] = False
    drifts: ClassVar[bool] = False
    couples: ClassVar[bool] = False
    marked_arm: ClassVar[Hashable] = None
    starts_at_rest: ClassVar[bool] = False
    extremes: ClassVar[tuple[Any, Any]] = (1, 0)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # These flags let the fast path skip work, which may be invalid for overridden methods.
        cls.reset_inherited_flag("drifts", "idle", True)
        cls.reset_inherited_flag("couples", "infer", True)
        cls.starts_at_rest = vars(cls).get("starts_at_rest", False)

    @abstractmethod
    def start(self, values: Values) -> State:
        """Return the state at the start of a game."""

    @abstractmethod
    def update(self, values: Values, state: State, outcome: Any, /) -> State:
        """Return the state after `outcome`: an array of rewards, or two arrays for `WinLoss`."""

    def idle(self, values: Values, state: State, n_trials: Array) -> State:
        """Return the state after `n_trials` trials have elapsed.

        A built-in learner may also accept ``max_trial_count``, a static upper bound on `n_trials`.
        """
        return state

    def infer(self, values: Values, state: State, chosen: State, outcome: Any, /) -> State:
        """Return an unobserved arm's state, given the `chosen` arm's prior state and `outcome`."""
        return state

    @abstractmethod
    def belief(self, values: Values, state: State) -> Belief:
        """Return the estimate of the arm's reward in `state`."""

    def details(self, values: Values, state: State) -> dict[str, Array]:
        """Return the uncertainty columns of belief trajectories, by name."""
        mean, _, variance = self.belief(values, state)
        if variance is None:
            return {}
        sd = jnp.sqrt(variance)
        interval = jnp.stack([mean - sd, mean + sd])
        lower, upper = interval.clip(0, 1) if self.accepts == "binary" else interval
        return {"sd": sd, "lower": lower, "upper": upper}

    def errors(self, values: Values, state: State, outcome: Any, /) -> dict[str, Array]:
        """Return the prediction-error columns of trial regressors, by name."""
        return {"prediction_error": outcome - self.belief(values, state).mean}

    # Optimization hooks, which must not change results.

    @property
    def can_share_histories(self) -> bool:
        """Whether the prefix-tree backend, which calls the hooks below, is valid for it.

        An inherited optimization assumes the methods of the class that defines it. That backend
        also calls `prepare` with several horizons, and indexes every result by cell. Its
        histories hold no covariates. A user-defined learner to which any of this matters is
        evaluated trial by trial instead.
        """
        if self.covariate_names:
            return False
        if not self.is_user_defined:
            return True
        learner_class = type(self)
        return learner_class.prepare is Learner.prepare and all(
            hook in vars(learner_class) or getattr(learner_class, hook) is getattr(Learner, hook)
            for hook in _OPTIMIZATION_HOOKS
        )

    def select_linear_variant(self) -> "Learner[Any]":
        """Return `get_linear_variant()`, unless that would drop the methods of a subclass."""
        variant = self.get_linear_variant()
        is_valid = type(variant) is type(self) or "get_linear_variant" in vars(type(self))
        return variant if is_valid else self

    def get_linear_variant(self) -> "Learner[Any]":
        """Return an equivalent learner whose ``log_mean`` may be absent or underflow."""
        return self

    def prepare(self, values: Values, horizon: int) -> Values:
        """Return `values` with any constants of a game that has at most `horizon` updates."""
        return values

    def get_horizons(self, max_horizon: int) -> tuple[int, ...]:
        """Return ascending horizons, ending in `max_horizon`, whose states differ in cost."""
        return (max_horizon,)

    def get_fast_variant(self, horizon: int) -> "Learner[Any] | None":
        """Return any faster learner for `horizon`. Its beliefs are NaN where it may be inexact."""
        return None

    def reset_state(self, values: Values, state: State, mask: Array) -> State:
        """Return `state`, made equivalent to the initial state where `mask` is true."""
        reset: State = jax.tree.map(partial(jnp.where, mask), self.start(values), state)
        return reset

    def summarize_state(self, state: State) -> Any:
        """Return the part of `state` that `idle` and `belief` read."""
        return state
