"""Synthetic tables shared by the tests of hierbandit.data."""

from pathlib import Path

import numpy as np
import pandas as pd

TABLE_DIRECTORY = Path(__file__).parent / "data" / "ambiguous_tables"


def load_table(name):
    """Return the CSV file `name` of `TABLE_DIRECTORY`, as parsed by pandas."""
    return pd.read_csv(TABLE_DIRECTORY / f"{name}.csv")


def make_study_table(subject_count=4, game_count=3, trial_count=10):
    """Return a synthetic study with two arms, in which each game has both arms and both rewards."""
    rng = np.random.default_rng(0)
    levels = [range(1, count + 1) for count in (subject_count, game_count, trial_count)]
    table = pd.MultiIndex.from_product(levels, names=["subject", "game", "trial"]).to_frame(False)
    return table.assign(choice=1 + table["trial"] % 2, reward=rng.integers(2, size=len(table)))


def make_small_table(**columns):
    """Return four trials of one subject, with `columns` added or replaced."""
    return pd.DataFrame({"subject": "a", "choice": [1, 2, 1, 2], "reward": [1, 0, 0, 1]} | columns)


def make_two_subject_table(**columns):
    """Return two trials for each of two subjects, with `columns` added or replaced."""
    base = {
        "subject": ["b", "b", "a", "a"],
        "trial": [1, 2, 1, 2],
        "choice": [1, 2, 2, 1],
        "reward": [1, 0, 0, 1],
    }
    return pd.DataFrame(base | columns)
