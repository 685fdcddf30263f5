"""Move per-arm arrays between a game's slots and a trial's positions.

The last two axes of every leaf are (slot, game) or (position, game).
"""

import jax
import jax.numpy as jnp
from jax import Array

from hierbandit._utils.numerics import mark_for_checkpoint
from hierbandit._utils.row_selection import put_rows, take_rows
from hierbandit.agents.trial_inputs import TrialInputs


def gather_offered[Tree](by_slot: Tree, inputs: TrialInputs) -> Tree:
    """Return the pytree `by_slot` by position. An empty position gets an arbitrary slot."""
    if inputs.slot is None:
        return by_slot
    # Saving these for the reverse pass often makes the much larger `by_slot` unnecessary there.
    by_position: Tree = jax.tree.map(
        lambda leaf: mark_for_checkpoint(take_rows(inputs.slot, leaf)), by_slot
    )
    return by_position


def scatter_offered[Tree](
    by_slot: Tree, by_position: Tree, is_changed: Array, inputs: TrialInputs
) -> Tree:
    """Return `by_slot`, with the entries of `by_position` at offered positions in `is_changed`."""
    if inputs.offers is not None:
        is_changed &= inputs.offers.is_offered

    def merge_leaf(new: Array, old: Array) -> Array:
        if inputs.slot is None:
            return jnp.where(is_changed, new, old)
        new = jnp.broadcast_to(new, (*old.shape[:-2], *inputs.slot.shape)).astype(old.dtype)
        return put_rows(jnp.where(is_changed, inputs.slot, -1), new, old)

    merged: Tree = jax.tree.map(merge_leaf, by_position, by_slot)
    return merged


def record_choice(by_slot: Array, by_position: Array, inputs: TrialInputs) -> Array:
    """Return `by_slot` with this context's slots replaced: by `by_position`, or by 0 if absent.

    Games in which `by_position` is all 0, as after a missed trial, are unchanged.
    """
    is_recorded = by_position.astype(bool)
    is_cleared = is_recorded.any(0)
    if inputs.is_same_context is not None:
        is_cleared &= inputs.is_same_context
    cleared = jnp.where(is_cleared, jnp.zeros_like(by_slot), by_slot)
    return scatter_offered(cleared, by_position, is_recorded, inputs)
