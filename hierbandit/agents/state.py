"""The state of an agent, and the feedback that updates it."""

from typing import Any, NamedTuple

from jax import Array


class Feedback(NamedTuple):
    """The choices and outcomes of one trial, for a batch of games.

    The fields are NumPy arrays when built from data, and JAX arrays in a traced function.

    Attributes
    ----------
    chosen
        Boolean mask of the chosen arm, with shape (position, game). All False on a missed trial.
    seen
        Boolean mask of the arms whose outcome was observed, with the same shape.
    channels
        Outcomes with shape (channel, position, game): rewards and then, if any, loss magnitudes.
    """

    chosen: Any
    seen: Any
    channels: Any


class AgentState(NamedTuple):
    """The state that an agent carries from one trial to the next.

    Attributes
    ----------
    arms
        The learner's state pytree for every slot.
    is_previous_choice
        Mask of the slot last chosen in each context, or None if the policy does not read it.
    """

    arms: Any
    is_previous_choice: Array | None
