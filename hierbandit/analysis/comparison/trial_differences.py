"""Name the inputs in which two studies with different fingerprints differ."""

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.data import Trials


def describe_trial_differences(first: Trials, second: Trials) -> str:
    """Return a phrase that lists the differences, such as "the offers (available=)"."""
    if first.games.astype(str).to_numpy().tolist() != second.games.astype(str).to_numpy().tolist():
        return "the subjects, conditions or games"
    first_inputs = _get_sorted_inputs(first)
    second_inputs = _get_sorted_inputs(second)
    differences = [
        name
        for name in first_inputs | second_inputs
        if name not in first_inputs
        or name not in second_inputs
        or not np.array_equal(first_inputs[name], second_inputs[name], equal_nan=True)
    ]
    if "the trial numbers" in differences:
        return "the number or the numbering of the trials"
    return ", ".join(differences) or "the arms, the losses or the unchosen arms' outcomes"


def _get_sorted_inputs(trials: Trials) -> dict[str, FloatArray]:
    """Return the likelihood's row arrays in the order of game and time, by their description."""
    codes = trials.codes
    arrays = {
        "the trial numbers": np.column_stack([codes.game, codes.time]),
        "the choices": codes.arm,
        "the rewards": codes.reward,
        "the scored trials (forced=, scored=)": np.column_stack([codes.scored, codes.free]),
        "the offers (available=)": codes.offered,
        "the contexts (context=)": codes.context,
        **{f"the covariate {name!r}": values for name, values in codes.covariates.items()},
    }
    order = np.lexsort((codes.time, codes.game))
    return {name: array[order].astype(float) for name, array in arrays.items() if array is not None}
