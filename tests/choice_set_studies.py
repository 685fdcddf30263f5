"""Read the public studies with choice sets under ``--real-data``. The repository has none of them.

- ``turi2017``: Turi, Mittner, Paulus & Antal (2017), the two ``placebo_tdcs_*.csv`` exports
- ``fontanesi2019/data_experiment.csv``: Fontanesi et al. (2019), as distributed with rlssm
"""

import numpy as np
import pandas as pd

import hierbandit as hb

TURI_RATES = {"A": 0.8, "B": 0.2, "C": 0.7, "D": 0.3, "E": 0.6, "F": 0.4}


def read_turi2017(data_directory, subject_count=None):
    """Return each session's learning trials followed by its transfer trials, as one game."""
    learning = pd.read_csv(data_directory / "turi2017/placebo_tdcs_learn.csv")
    learning["symb1"] = learning["pair"].map({1: "A", 2: "C", 3: "E"})
    learning["symb2"] = learning["pair"].map({1: "B", 2: "D", 3: "F"})
    chosen = learning["symb1"].where(learning["ACC"] == 1, learning["symb2"])
    learning["choice"] = chosen.mask(learning["ACC"] == -1)
    transfer = pd.read_csv(data_directory / "turi2017/placebo_tdcs_transfer.csv")
    phases = [learning.assign(phase="learning"), transfer.assign(phase="transfer")]
    table = pd.concat(phases, ignore_index=True).drop(columns=["pair", "ACC"])
    subjects = np.unique(table["Participant"])[:subject_count].tolist()
    return hb.read_trials(
        table,
        subject="Participant",
        game="condition",
        condition=None,
        available=["symb1", "symb2"],
        where={"Participant": subjects},
    )


def read_fontanesi2019(data_directory):
    table = pd.read_csv(data_directory / "fontanesi2019/data_experiment.csv")
    table["choice"] = table["cor_option"].where(table["accuracy"] == 1, table["inc_option"])
    return hb.read_trials(
        table,
        subject="participant",
        game="block_label",
        trial="trial_block",
        available=["cor_option", "inc_option"],
        reward=["f_cor", "f_inc"],
    )
