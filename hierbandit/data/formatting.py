"""The repr of `Trials`."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.text import format_values

if TYPE_CHECKING:
    from hierbandit.data.trials import Trials

_MAX_LISTED_OFFERS = 4


def format_trials(trials: "Trials") -> str:
    """Return a title and one line per property of `trials`. Empty properties are omitted."""
    files = trials.origin.files
    exclusion_counts = trials.exclusions.groupby("reason", sort=False).size()
    properties = {
        "subjects": _format_labels(trials.subjects),
        "conditions": _format_labels(trials.conditions) if trials.conditions else "none",
        "arms": _format_labels(trials.arms),
        "contexts": _format_labels(trials.contexts) if trials.contexts else "",
        "offered": _format_offer_counts(trials),
        "sets": _format_offers(trials),
        "games": _format_game_counts(trials),
        "trials": _format_trial_counts(trials),
        "outcomes": _format_outcome_types(trials),
        "covariates": _format_covariates(trials),
        "payoffs": _format_payoffs(trials),
        "files": _format_labels(files) if len(files) > 1 else "",
        "dropped": f"{trials.dropped:,} rows, by where=" if trials.dropped else "",
        "excluded": "; ".join(f"{count} ({reason})" for reason, count in exclusion_counts.items()),
        "source": trials.citation,
    }
    title = "Trials (simulated)" if trials.simulated else "Trials"
    lines = [f"  {name:<11}{text}" for name, text in properties.items() if text]
    return "\n".join([title, *lines])


def _format_labels(labels: Sequence[Hashable]) -> str:
    return f"{len(labels):,} ({format_values(labels, 6)})"


def _count_offered_arms(trials: "Trials") -> IntArray:
    offered = trials.codes.offered
    if offered is None:
        return np.full(len(trials), len(trials.arms))
    return np.asarray((offered >= 0).sum(axis=1))


def _format_offer_counts(trials: "Trials") -> str:
    """Describe the number of arms per trial, or return "" if all are always offered in order."""
    counts = _count_offered_arms(trials)[trials.codes.arm >= 0]
    if trials.codes.offered is None or not len(counts):
        return ""
    maximum = f" to {counts.max()}" if counts.min() < counts.max() else ""
    return f"{counts.min()}{maximum} arms per trial"


def _format_offers(trials: "Trials") -> str:
    """Count the distinct sets of offered arms, and list the first few."""
    if trials.codes.offered is None:
        return ""
    sorted_offers = pd.DataFrame(np.sort(trials.codes.offered[trials.codes.arm >= 0], axis=1))
    offers = sorted_offers.drop_duplicates().to_numpy()
    listed = [
        f"{{{format_values([trials.arms[arm] for arm in offer[offer >= 0]], 6)}}}"
        for offer in offers[:_MAX_LISTED_OFFERS]
    ]
    ellipsis = ", ..." if len(offers) > _MAX_LISTED_OFFERS else ""
    return f"{len(offers):,} ({', '.join(listed)}{ellipsis})"


def _format_covariates(trials: "Trials") -> str:
    return ", ".join(
        f"{name} (per {'arm' if values.ndim == 2 else 'trial'})"
        for name, values in trials.codes.covariates.items()
    )


def _format_payoffs(trials: "Trials") -> str:
    if trials.codes.payoffs is None:
        return ""
    columns = trials.payoff_columns
    return f"in {format_values(columns, 6)}" if columns else "known"


def _format_game_counts(trials: "Trials") -> str:
    lengths = trials.codes.lengths
    text = f"{len(trials.games):,}, of length {lengths.min():,}"
    if lengths.min() < lengths.max():
        text += f" to {lengths.max():,}"
    return text


def _format_trial_counts(trials: "Trials") -> str:
    codes = trials.codes
    has_choice = codes.arm >= 0
    missed_count = (~has_choice).sum()
    is_single_arm = has_choice & (_count_offered_arms(trials) == 1)
    forced_count = (has_choice & ~codes.free & ~is_single_arm).sum()
    withheld_count = (has_choice & np.isnan(codes.reward)).sum()
    counts = [
        f"{missed_count:,} missed",
        f"{forced_count:,} forced",
        f"{withheld_count:,} withheld",
    ]
    if codes.unscored is not None:
        counts.append(f"{codes.unscored.sum():,} unscored")
    if is_single_arm.any():
        counts.append(f"{is_single_arm.sum():,} with one arm")
    text = f"{len(trials):,} ({', '.join(counts)})"
    skipped_number_count = codes.lengths.sum() - len(trials)
    if skipped_number_count:
        text += f", and {skipped_number_count:,} missed in gaps of the numbering"
    return text


def _format_outcome_types(trials: "Trials") -> str:
    """Describe the observed outcomes, or return "" if they are only the chosen arm's rewards."""
    if not (trials.has_losses or trials.has_full_feedback):
        return ""
    channels = "wins and losses" if trials.has_losses else "rewards"
    arms = "chosen and other arms" if trials.has_full_feedback else "the chosen arm"
    return f"{channels} of {arms}"
