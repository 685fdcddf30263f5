"""Random studies with offers, contexts and every kind of trial, for model-free statistics."""

import numpy as np
import pandas as pd

import hierbandit as hb

LABELS = list("ABCD")
POSITIONS = ["left", "middle", "right"]
PAYOFFS = [f"pay_{position}" for position in POSITIONS]


def generate_offer_table(seed, subject_count=2, game_count=2, trial_count=40):
    """Return trials in order, with 1 to 3 arms on offer in either of two contexts.

    Some trials are forced, unscored, missed or without an outcome, and some have no row.
    """
    rng = np.random.default_rng(seed)
    records = []
    for subject, game, trial in np.ndindex(subject_count, game_count, trial_count):
        if 0 < trial < trial_count - 1 and rng.random() < 0.04:
            continue
        offer = list(rng.permutation(LABELS)[:3])
        for position in rng.permutation(3)[: rng.choice(3, p=[0.45, 0.45, 0.1])]:
            offer[position] = None
        payoffs = [np.nan if arm is None else float(rng.integers(-1, 3)) for arm in offer]
        position = rng.choice([index for index, arm in enumerate(offer) if arm is not None])
        is_missed = rng.random() < 0.05
        is_withheld = is_missed or rng.random() < 0.05
        records.append(
            {
                "subject": subject,
                "game": game,
                "trial": trial + 1,
                "cue": rng.choice(["x", "y"]),
                "choice": None if is_missed else offer[position],
                "reward": np.nan if is_withheld else payoffs[position],
                "forced": not is_missed and rng.random() < 0.1,
                "phase": "early" if trial < 10 else "late",
                **dict(zip(POSITIONS, offer, strict=True)),
                **dict(zip(PAYOFFS, payoffs, strict=True)),
            }
        )
    return pd.DataFrame(records)


def read_offer_table(table, **options):
    """Read the rows of `table` in shuffled order. Only the late phase is scored."""
    defaults = {
        "available": POSITIONS,
        "context": "cue",
        "payoffs": PAYOFFS,
        "scored": {"phase": "late"},
    }
    return hb.read_trials(table.sample(frac=1, random_state=0), **defaults | options)


def list_offered_arms(row):
    return [getattr(row, name) for name in POSITIONS if pd.notna(getattr(row, name))]


def is_free_choice(row):
    return pd.notna(row.choice) and not row.forced and len(list_offered_arms(row)) > 1


def read_one_game(**columns):
    """Read one subject's game from `columns`, with the offers in ``left`` and ``right``."""
    return hb.read_trials(pd.DataFrame(columns), subject=None, available=["left", "right"])


def replace_offers(trials, label_count):
    """Return `trials` with random choices between two of each game's four of `label_count` arms."""
    rng = np.random.default_rng(0)
    shuffled_arms = rng.permuted(np.tile(np.arange(4), (len(trials), 1)), axis=1)
    left, right = ((4 * trials.codes.game[:, None] + shuffled_arms[:, :2]) % label_count).T
    table = trials.frame[[*trials.games.columns, "trial", "reward", "simulated"]].assign(
        left=left, right=right, choice=np.where(rng.random(len(trials)) < 0.5, left, right)
    )
    return hb.read_trials(table, available=["left", "right"], scored=lambda rows: rows["trial"] > 2)
