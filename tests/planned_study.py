"""A simulated probabilistic-selection design, with placeholder choices and rewards."""

from itertools import permutations

import numpy as np
import pandas as pd

import hierbandit as hb

RATES = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3}


def build_table(subject_count=3, repeat_count=6):
    """Return a learning and a transfer phase, whose order and length differ between subjects."""
    rng = np.random.default_rng(0)
    rows = []
    for subject in range(subject_count):
        offers_by_phase = {
            "learning": ["AB", "BA", "CD", "DC"] * (repeat_count + subject),
            "transfer": list(permutations(RATES, 2)),
        }
        for phase, offers in offers_by_phase.items():
            for index in rng.permutation(len(offers)):
                left, right = offers[index]
                reward = 0 if phase == "learning" else np.nan
                rows.append((f"p{subject}", 20 + 7 * subject, phase, left, right, left, reward))
    columns = ["subject", "age", "phase", "left", "right", "choice", "reward"]
    return pd.DataFrame(rows, columns=columns).assign(simulated=True)


def read_table(table, **options):
    return hb.read_trials(table, available=["left", "right"], **options)
