"""Deduplicate the offers of scored trials: their beliefs, and the inputs that the policy reads."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierbandit._utils.arrays import BoolArray, IntArray
from hierbandit.agents.policies import ChoiceInputs, OfferMask, Policy
from hierbandit.agents.rules import COVARIATE_PLACEHOLDER
from hierbandit.agents.trial_inputs import count_trials_left, get_covariate
from hierbandit.data import Trials


class DistinctOffers(NamedTuple):
    """The last four fields of `Histories`."""

    beliefs: IntArray
    inputs: ChoiceInputs | None
    trial_offer: IntArray
    trial_choice: IntArray


def find_offers(policy: Policy, trials: Trials, trial_beliefs: IntArray) -> DistinctOffers:
    """Deduplicate the rows of `trial_beliefs`, whose shape is (scored trial, position)."""
    codes = trials.codes
    inputs = _collect_position_inputs(policy, trials)
    # An arm's key identifies its belief and all its inputs.
    arm_key = trial_beliefs
    if leaves := jax.tree.leaves(inputs):
        leaf_codes = [np.unique(leaf, return_inverse=True)[1].ravel() for leaf in leaves]
        arm_key = find_unique_rows(trial_beliefs.ravel(), *leaf_codes)[1].reshape(arm_key.shape)

    # The softmax normalizer is invariant to the order of arms, so permutations share one offer.
    order = np.argsort(arm_key, axis=1, kind="stable")
    sorted_key = np.take_along_axis(arm_key, order, axis=1)
    trials_left = count_trials_left(codes)[codes.scored] if policy.looks_ahead else None
    columns = list(sorted_key.T) if trials_left is None else [*sorted_key.T, trials_left]
    offer_trial, trial_offer = find_unique_rows(*columns)

    def select_offers(by_trial: NDArray[Any]) -> NDArray[Any]:
        return np.take_along_axis(by_trial[offer_trial], order[offer_trial], axis=1)

    offer_inputs = None
    if inputs.offers is not None or not policy.uses_score_only:
        offer_inputs = jax.tree.map(select_offers, inputs)
        if trials_left is not None:
            offer_inputs = offer_inputs._replace(trials_left=trials_left[offer_trial])
    chosen_position = trials.choice_sets.chosen_position[codes.scored, None]
    chosen_key = np.take_along_axis(arm_key, chosen_position, axis=1)
    trial_choice = (sorted_key == chosen_key).argmax(1)
    return DistinctOffers(select_offers(trial_beliefs), offer_inputs, trial_offer, trial_choice)


def find_unique_rows(*columns: IntArray) -> tuple[IntArray, IntArray]:
    """Return the first index of each unique row of two or more `columns`, and the inverse."""
    inverse = columns[0]
    for column in columns[1:]:
        _, first_index, inverse = np.unique(
            inverse * (column.max() + 1) + column, return_index=True, return_inverse=True
        )
    return first_index, inverse


def _collect_position_inputs(policy: Policy, trials: Trials) -> ChoiceInputs:
    """Return the inputs that `policy` reads, by scored trial and position."""
    scored = trials.codes.scored
    is_offered = trials.choice_sets.is_offered[scored]
    is_first_arm = np.broadcast_to(np.arange(is_offered.shape[1]) == 0, is_offered.shape)
    covariates = {}
    for name in policy.covariate_names:
        values = get_covariate(trials.codes, name)[scored].reshape(len(is_offered), -1)
        covariates[name] = np.where(is_offered, values, COVARIATE_PLACEHOLDER)
    offers = None
    if not is_offered.all():
        offers = OfferMask(is_offered, OfferMask.list_sizes(is_offered))
    return ChoiceInputs(
        trials_left=None,
        is_previous_choice=_mark_previous_choices(trials)[scored] if policy.perseveration else None,
        is_first_arm=is_first_arm if policy.side_bias else None,
        offers=offers,
        covariates=covariates,
    )


def _mark_previous_choices(trials: Trials) -> BoolArray:
    """Return, by row and position, whether that arm was last chosen in the game and context."""
    codes = trials.codes
    choice_sets = trials.choice_sets
    order = np.lexsort((codes.time, codes.game))
    keys = [codes.game[order], choice_sets.context[order]]
    choice = pd.Series(codes.arm[order], order).where(lambda arm: arm >= 0)
    previous_choice = choice.groupby(keys).ffill().groupby(keys).shift().sort_index()
    return np.asarray(choice_sets.arm == previous_choice.to_numpy()[:, None])
