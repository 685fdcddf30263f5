"""The policy interface, and the options that every policy has."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierbandit._utils.arrays import BoolArray
from hierbandit._utils.numerics import Values, safe_log, sum_first_axis
from hierbandit.agents.learners import Belief
from hierbandit.agents.parameters import Parameter
from hierbandit.agents.policies.normalization import log_softmax, scale_softmax
from hierbandit.agents.rules import OptionPhrases, Rule, list_names

_OPTION_PARAMETERS = (
    Parameter("bonus", "identity", "Normal(0, 4.5)", units=-1),
    Parameter("perseveration", "identity"),
    Parameter("side_bias", "identity", "Normal(0, 0.75)"),
    Parameter("lapse", "logit", "Normal(-3, 1.5)"),
)
# Added under square roots, whose derivative is infinite at 0.
_VARIANCE_FLOOR = 1e-40


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OfferMask:
    """The mask of the positions that hold an arm, and each number above 1 of arms that occurs."""

    is_offered: Any
    sizes: tuple[int, ...] = field(metadata={"static": True})

    @staticmethod
    def list_sizes(is_offered: BoolArray) -> tuple[int, ...]:
        """Return `sizes` for a mask with shape (trial, position)."""
        return tuple(size for size in np.unique(is_offered.sum(axis=1)).tolist() if size > 1)


class ChoiceInputs(NamedTuple):
    """The inputs of a choice other than beliefs, by position. Unread fields may be None.

    Attributes
    ----------
    trials_left
        The number of later trials in the same game and context.
    is_previous_choice
        Mask of the arm that was most recently chosen in the same game and context.
    is_first_arm
        Mask of the first position.
    offers
        The positions that hold an arm. None if all do.
    covariates
        The covariates that the policy reads, by name.
    """

    trials_left: Any
    is_previous_choice: Any
    is_first_arm: Any
    offers: OfferMask | None
    covariates: dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Policy(Rule):
    """A rule that chooses each offered arm in proportion to the exponential of its score.

    Parameters
    ----------
    thompson
        Random exploration (Gershman, 2018): divide scores by the total uncertainty, the square
        root of twice the offered arms' mean variance.
    bonus
        Directed exploration: then add ``bonus`` times the arm's standard deviation.
    perseveration
        Add ``perseveration`` to the score of the arm that was last chosen in the game and context.
    side_bias
        Add ``side_bias`` to the score of the first arm or, if columns of labels give the offers,
        of the arm in the first column.
    lapse
        With probability ``lapse``, choose uniformly at random among the offered arms instead.
    covariates
        The names of arm covariates. Each adds ``<name>_weight`` times its value to an arm's score.

    Attributes
    ----------
    parameters
        The parameters that `score` reads from ``values``.
    gain
        The parameter, if any, to which scores are proportional. It must have a log link.
    needs_positive_values
        Whether `score` reads ``log_mean``, so that no value may be negative.
    needs_rate_variance
        Whether it needs the variance of the rate of a binary reward.
    looks_ahead
        Whether `scores` reads the trials left or several arms at once; by default, whether the
        class defines it. If not, the likelihood needs `score` only once for each distinct belief.
    is_greedy
        Whether non-maximizing choices have probability 0, so that the policy cannot be fitted.
    """

    thompson: bool = False
    bonus: bool = False
    perseveration: bool = False
    side_bias: bool = False
    lapse: bool = False
    covariates: Sequence[str] = ()

    option_phrases: ClassVar[OptionPhrases] = {
        "thompson": "scores divided by the total uncertainty",
        "bonus": "an uncertainty bonus",
        "perseveration": "perseveration",
        "side_bias": "a side bias",
        "lapse": "lapses",
        "covariates": "a linear term in each arm's {}",
    }

    gain: ClassVar[str | None] = None
    needs_positive_values: ClassVar[bool] = False
    needs_rate_variance: ClassVar[bool] = False
    looks_ahead: ClassVar[bool] = False
    is_greedy: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.reset_inherited_flag("looks_ahead", "scores", True)

    def __post_init__(self) -> None:
        names = ["thompson", *(parameter.name for parameter in _OPTION_PARAMETERS)]
        self.check_options(**dict.fromkeys(names, (False, True)))
        covariates = list_names(self.covariates)
        if not all(isinstance(name, str) and name.isidentifier() for name in covariates):
            raise ValueError(
                f"covariates={self.covariates!r} must list names of arm_covariates= in "
                "read_trials(), such as ['magnitude']."
            )
        vars(self)["covariates"] = covariates

    @abstractmethod
    def score(self, values: Values, belief: Belief) -> Array:
        """Return one arm's log weight. Like a learner's methods, this is pure and elementwise."""

    def scores(self, values: Values, beliefs: Belief, trials_left: Array) -> Array:
        """Return the offered arms' log weights. They run along the first axis, in any order."""
        return self.score(values, beliefs)

    @property
    def option_parameters(self) -> tuple[Parameter, ...]:
        """The parameters that the enabled options add."""
        enabled = [parameter for parameter in _OPTION_PARAMETERS if getattr(self, parameter.name)]
        weights = [
            Parameter(f"{name}_weight", "identity", "Normal(0, 4.5)", units=-1, covariate=name)
            for name in self.covariates
        ]
        return (*enabled, *weights)

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """The names in `required_covariates` and in `covariates`."""
        return tuple(dict.fromkeys([*super().covariate_names, *self.covariates]))

    @property
    def uses_score_only(self) -> bool:
        """Whether the choice probabilities are the softmax of a function of each belief alone."""
        has_options = self.thompson or self.option_parameters
        return not (has_options or self.covariate_names or self.reads_several_arms)

    @property
    def reads_several_arms(self) -> bool:
        """Whether code other than the options may make one arm's score depend on another arm."""
        return self.looks_ahead or self._is_overridden("scores") or self.overrides_log_probabilities

    @property
    def overrides_log_probabilities(self) -> bool:
        """Whether `log_probabilities` is overridden, and so may read all of `ChoiceInputs`."""
        return self._is_overridden("log_probabilities")

    def _is_overridden(self, method_name: str) -> bool:
        function = getattr(getattr(self, method_name), "__func__", None)
        return function is not getattr(Policy, method_name)

    def log_probabilities(self, values: Values, beliefs: Belief, inputs: ChoiceInputs) -> Array:
        """Return the log probability of each position, on the first axis, with all options."""
        scores = self.scores(values, beliefs, inputs.trials_left)
        arm_count: int | Array = len(scores)
        if inputs.offers is not None:
            arm_count = sum_first_axis(inputs.offers.is_offered.astype(float))

        def fill_empty_positions(array: Array, fill_value: float) -> Array:
            if inputs.offers is None:
                return array
            return jnp.where(inputs.offers.is_offered, array, fill_value)

        if self.thompson:
            variance_sum = sum_first_axis(fill_empty_positions(beliefs.variance, 0))
            scores *= jax.lax.rsqrt(2 / arm_count * variance_sum + _VARIANCE_FLOOR)
        if self.bonus:
            scores += values["bonus"] * jnp.sqrt(beliefs.variance + _VARIANCE_FLOOR)
        if self.perseveration:
            scores += values["perseveration"] * inputs.is_previous_choice
        if self.side_bias:
            scores += values["side_bias"] * inputs.is_first_arm
        for name in self.covariates:
            scores += values[f"{name}_weight"] * values[name]
        scores = fill_empty_positions(scores, -jnp.inf)
        if not self.lapse:
            return log_softmax(scores)
        lapse = values["lapse"]
        probabilities = scale_softmax(scores, 1 - lapse) + lapse / arm_count
        return fill_empty_positions(safe_log(probabilities), -jnp.inf)
