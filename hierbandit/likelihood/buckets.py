"""Group games of similar length, so that a batched loop over trials needs little padding."""

from collections.abc import Iterator

import numpy as np

from hierbandit.agents.trial_inputs import GameBatch
from hierbandit.data import Trials

# The largest ratio of padded trials to recorded trials in one length bucket.
_MAX_PADDING_RATIO = 2.5


def bucket_games_by_length(trials: Trials) -> Iterator[GameBatch]:
    """Partition the games into batches, starting with the longest."""
    lengths = trials.codes.lengths
    remaining = np.argsort(-lengths, kind="stable")
    while len(remaining):
        padded_counts = lengths[remaining[0]] * np.arange(1, len(remaining) + 1)
        is_in_bucket = padded_counts <= _MAX_PADDING_RATIO * lengths[remaining].cumsum()
        yield GameBatch.from_trials(trials, np.sort(remaining[is_in_bucket]))
        remaining = remaining[~is_in_bucket]
