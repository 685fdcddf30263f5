"""The belief states of a Bernoulli bandit with exchangeable arms, and their transitions."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.validation import check_count

MAX_STATE_ACTION_COUNT = 10**8
"""The maximum number of states times arms. Each pair takes about 15 bytes."""

# For a larger design, counting the states is itself slow, so a lower bound is reported.
_MAX_COUNTED_TRIALS = 10_000
_MAX_COUNTED_ARMS = 60


class Stage(NamedTuple):
    """The states that are reachable after a given number of trials.

    Attributes
    ----------
    arm_codes
        By state and column, an arm's ``pulls * n_trials + wins``, in descending order. At most
        ``n_trials`` arms can be pulled, so there are ``min(n_arms, n_trials)`` columns.
    successors
        By state, column and outcome, the index of the state in the next stage; 0 in the last stage.
    """

    arm_codes: NDArray[np.uint16]
    successors: NDArray[np.int32]


def count_states(n_arms: int, n_trials: int) -> float:
    """Count the states in which a choice is made, by Pólya's recurrence for multisets."""

    def multiply_by_arm_series(counts: FloatArray, stride: int) -> FloatArray:
        """Multiply by 1 / (1 - x ** stride) ** 2: ``stride`` arms with equal wins and losses."""
        rows = np.pad(counts, (0, -n_trials % stride)).reshape(-1, stride)
        return rows.cumsum(0).cumsum(0).ravel()[:n_trials]

    # series[k][t] is the number of states of k arms after t trials.
    series = [np.eye(1, n_trials)[0]]
    for arm_count in range(1, min(n_arms, n_trials) + 1):
        strides = range(1, arm_count + 1)
        total = sum(multiply_by_arm_series(series[-stride], stride) for stride in strides)
        series.append(total / arm_count)
    return float(series[-1].sum())


def check_state_count(n_arms: int, n_trials: int) -> None:
    """Raise a ValueError, with the state count, if the design exceeds `MAX_STATE_ACTION_COUNT`."""
    check_count("n_arms", n_arms, 2)
    check_count("n_trials", n_trials, 1)
    column_count = min(n_arms, n_trials)
    state_count = count_states(
        min(column_count, _MAX_COUNTED_ARMS), min(n_trials, _MAX_COUNTED_TRIALS)
    )
    if state_count * column_count <= MAX_STATE_ACTION_COUNT:
        return
    count_text = f"{state_count:,.0f}" if state_count < 1e15 else f"{state_count:.2g}"
    if column_count > _MAX_COUNTED_ARMS or n_trials > _MAX_COUNTED_TRIALS:
        count_text = f"more than {count_text}"
    raise ValueError(
        f"The optimal policy for n_arms={n_arms} and n_trials={n_trials} has {count_text} states; "
        f"the limit for this number of arms is {MAX_STATE_ACTION_COUNT // column_count:,}. Use "
        "fewer arms or trials, or the knowledge gradient, hb.Model(hb.FBM(), hb.KG()), which has "
        "no such limit."
    )


@lru_cache(maxsize=2)
def enumerate_states(n_arms: int, n_trials: int) -> list[Stage]:
    """Return one `Stage` per trial."""
    check_state_count(n_arms, n_trials)
    # A state's hash is the sum of its arms' random hashes, so a successor's needs no sorting. In
    # the largest stage allowed, the probability of a hash collision is below one in a million.
    rng = np.random.default_rng(0)
    code_hashes = rng.integers(2**64, size=(n_trials + 1) ** 2, dtype=np.uint64)
    outcome_increments = np.array([n_trials, n_trials + 1], dtype=np.uint16)
    arm_codes = np.zeros((1, min(n_arms, n_trials)), dtype=np.uint16)
    stages = []
    for _ in range(n_trials - 1):
        arm_hashes = code_hashes[arm_codes]
        other_arms_hash = arm_hashes.sum(1, keepdims=True) - arm_hashes
        updated_codes = arm_codes[..., None] + outcome_increments
        hashes = other_arms_hash[..., None] + code_hashes[updated_codes]
        _, first_index, successors = np.unique(hashes, return_index=True, return_inverse=True)
        stages.append(Stage(arm_codes, successors.astype(np.int32)))
        state, column, _ = np.unravel_index(first_index, hashes.shape)
        arm_codes = arm_codes[state]
        arm_codes[np.arange(len(state)), column] = updated_codes.ravel()[first_index]
        arm_codes = np.sort(arm_codes)[:, ::-1]
    return [*stages, Stage(arm_codes, np.zeros((*arm_codes.shape, 2), dtype=np.int32))]
