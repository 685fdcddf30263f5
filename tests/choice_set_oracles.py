"""Random studies with offers, contexts and covariates, and a plain loop that scores them.

The loop reads the table alone, and keeps one Python object for each (context, label).
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import oracles
import pandas as pd
from scipy.special import softmax

import hierbandit as hb


class Design(NamedTuple):
    """The form of a random study. `offer_sizes` lists the numbers of arms that a trial offers."""

    label_count: int = 5
    offer_sizes: tuple = (1, 2, 3)
    context_count: int = 2
    has_losses: bool = False
    has_new_labels_in_each_game: bool = False

    def list_columns(self, stem):
        return [f"{stem}{position}" for position in range(max(self.offer_sizes))]


def generate_table(seed, design, game_lengths=(24, 9, 17), subject_count=2):
    """Return shuffled rows with missed, forced, unscored, withheld and full-feedback trials."""
    rng = np.random.default_rng(seed)
    rows = []
    for subject, game in np.ndindex(subject_count, len(game_lengths)):
        first_label = design.has_new_labels_in_each_game * 100 * (10 * subject + game)
        for trial in range(game_lengths[game]):
            row = _generate_row(rng, design, first_label)
            rows.append({"subject": subject, "game": game, "trial": trial + 1, **row})
    return pd.DataFrame(rows).sample(frac=1, random_state=rng).reset_index(drop=True)


def _generate_row(rng, design, first_label):
    size = rng.choice(design.offer_sizes)
    positions = rng.choice(max(design.offer_sizes), size, replace=False)
    labels = first_label + rng.choice(design.label_count, size, replace=False)
    trial_type = rng.choice(
        ["regular", "full", "missed", "forced", "unscored", "withheld"],
        p=[0.5, 0.18, 0.08, 0.08, 0.08, 0.08],
    )
    row = {
        "cue": f"cue{rng.integers(design.context_count)}",
        "choice": None if trial_type == "missed" else f"s{labels[0]}",
        "forced": trial_type == "forced",
        "counts": trial_type != "unscored",
        "arousal": np.nan if trial_type == "missed" else rng.uniform(0.2, 1),
    }
    for position, label in zip(positions, labels, strict=True):
        row[f"offer{position}"] = f"s{label}"
        row[f"size{position}"] = rng.uniform(0.2, 1)
        is_shown = label == labels[0] and trial_type not in ("missed", "withheld")
        for channel in ("win", "lose"):
            is_seen = is_shown or trial_type == "full"
            row[f"{channel}{position}"] = rng.integers(2) if is_seen else np.nan
    return row


def read_table(table, design):
    return hb.read_trials(
        table,
        available=design.list_columns("offer"),
        context="cue" if design.context_count > 1 else None,
        reward=design.list_columns("win"),
        loss=design.list_columns("lose") if design.has_losses else None,
        arm_covariates={"size": design.list_columns("size")},
        trial_covariates=["arousal"],
        scored="counts",
    )


class Offer(NamedTuple):
    position: int
    label: str
    arm: object
    size: float


def run_plain_loop(table, design, create_arm, compute_scores, values):
    """Return each row's log-likelihood (NaN if not scored), and its probabilities and values.

    ``create_arm(label)`` returns an arm as in the module `oracles`. ``compute_scores(offers, row,
    trials_left)`` returns the scores before the options, which apply if `values` has their
    parameters. Probabilities and values are dicts by label.
    """
    log_likelihood = np.full(len(table), np.nan)
    probability_rows = [None] * len(table)
    value_rows = [None] * len(table)
    offer_columns = design.list_columns("offer")
    for _, game in table.sort_values("trial").groupby(["subject", "game"]):
        arms = defaultdict(dict)
        for row in game.to_dict("records"):
            for label in filter(pd.notna, map(row.get, offer_columns)):
                arms[row["cue"]][label] = create_arm(label)
        previous_choices = {}
        cues = game["cue"].tolist()
        for index, row in game.to_dict("index").items():
            offers = [
                Offer(position, row[column], arms[row["cue"]][row[column]], row[f"size{position}"])
                for position, column in enumerate(offer_columns)
                if pd.notna(row[column])
            ]
            trials_left = cues[row["trial"] :].count(row["cue"])
            scores = compute_scores(offers, row, trials_left) if len(offers) > 1 else np.zeros(1)
            probabilities = _apply_options(scores, offers, previous_choices.get(row["cue"]), values)
            probability_rows[index] = probabilities
            value_rows[index] = {label: arm.get_value() for label, arm in arms[row["cue"]].items()}
            if pd.notna(row["choice"]):
                if row["counts"] and not row["forced"] and len(offers) > 1:
                    log_likelihood[index] = np.log(probabilities[row["choice"]])
                previous_choices[row["cue"]] = row["choice"]
                _update_offered_arms(offers, row, design)
            for context_arms in arms.values():
                for arm in context_arms.values():
                    arm.advance_trial()
    return log_likelihood, probability_rows, value_rows


def _apply_options(scores, offers, previous_choice, values):
    scores = np.array(scores, dtype=float)
    for index, offer in enumerate(offers):
        scores[index] += values.get("perseveration", 0) * (offer.label == previous_choice)
        scores[index] += values.get("side_bias", 0) * (offer.position == 0)
        scores[index] += values.get("size_weight", 0) * offer.size
    lapse = values.get("lapse", 0)
    probabilities = (1 - lapse) * softmax(scores) + lapse / len(offers)
    return {offer.label: value for offer, value in zip(offers, probabilities, strict=True)}


def _update_offered_arms(offers, row, design):
    channels = ("win", "lose") if design.has_losses else ("win",)
    (chosen,) = (offer for offer in offers if offer.label == row["choice"])
    chosen_reward = row[f"win{chosen.position}"]
    for offer in offers:
        outcome = [row[f"{channel}{offer.position}"] for channel in channels]
        if hasattr(offer.arm, "update_with_covariates") and pd.notna(outcome[0]):
            offer.arm.update_with_covariates(outcome, offer.size, row)
        elif pd.notna(outcome[0]):
            offer.arm.update(*outcome)
        elif hasattr(offer.arm, "infer") and pd.notna(chosen_reward):
            offer.arm.infer(chosen_reward)


class FictitiousRL(oracles.RL):
    def infer(self, chosen_reward):
        self.update(1 - chosen_reward)


class ForgettingRL:
    def __init__(self, prior_mean, epsilon, decay, **_):
        self.value = self.prior_mean = prior_mean
        self.epsilon = epsilon
        self.decay = decay
        self.is_updated = False

    def get_value(self):
        return self.value

    def update(self, reward):
        self.value += self.epsilon * (reward - self.value)
        self.is_updated = True

    def advance_trial(self):
        if not self.is_updated:
            self.value += self.decay * (self.prior_mean - self.value)
        self.is_updated = False


class Kalman:
    def __init__(self, is_certain, prior_mean, prior_sd, noise_sd, drift_sd, **_):
        self.mean = prior_mean
        self.variance = 0 if is_certain else prior_sd**2
        self.drift_variance = 0 if is_certain else drift_sd**2
        self.noise_variance = noise_sd**2

    def get_value(self):
        return self.mean

    def get_variance(self):
        return self.variance

    def update(self, reward):
        gain = self.variance / (self.variance + self.noise_variance)
        self.mean += gain * (reward - self.mean)
        self.variance *= 1 - gain

    def advance_trial(self):
        self.variance += self.drift_variance
