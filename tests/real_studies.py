"""Reader arguments for the public studies under ``--real-data``. The repository has none of them.

- ``dezfouli2019``, ``poth2025``, ``yamamori2023``, ``zorowitz2023``: see ``hb.datasets``. The
  last two also need ``test_retest_parameters.csv``, ``metrics.csv`` and ``rstd_summary.tsv``
- ``guan2020/trials.csv``: Guan, Stokes, Vandekerckhove & Lee (2020), ``Bandit.mat`` as a table
- ``gershman2018``: ``data1.csv`` and ``data2.csv`` of Gershman (2018)
- ``hbayesdm``: that package's example files
- ``jspsych_reversal``: the exports of rarresh/reversal_learning_tutorial
"""

import hierbandit as hb

JSPSYCH_COLUMNS = {"choice": "image_i_chosen", "reward": "feedback_correct"}
# By study: the path, the read_trials arguments, and the counts of subjects, arms, games and rows.
STUDIES = {
    "guan2020": ("guan2020", {"condition": "environment"}, (56, 2, 8960, 107_520)),
    "dezfouli2019": (
        "dezfouli2019",
        {"subject": "ID", "game": "trial", "choice": "key", "condition": None},
        (101, 2, 1212, 132_251),
    ),
    "zorowitz2023": ("zorowitz2023/data.csv", {"game": None}, (406, 3, 406, 36_540)),
    "poth2025": ("poth2025", {"game": "mode", "condition": None}, (44, 2, 88, 44 * 215)),
    "yamamori2023": (
        "yamamori2023/test_retest_data.csv",
        {"subject": "subject_nr", "game": "session", "loss": "punish"},
        (57, 2, 114, 22_782),
    ),
    "gershman1": ("gershman2018/data1.csv", {"game": "block"}, (45, 2, 900, 9000)),
    "gershman2": ("gershman2018/data2.csv", {"game": "block"}, (44, 2, 880, 8800)),
    "jspsych": (
        "jspsych_reversal",
        JSPSYCH_COLUMNS | {"where": {"trial_type": "two-choice"}, "skip": "*_2.csv"},
        (9, 2, 9, 1215),
    ),
    "bandit2arm": ("hbayesdm/bandit2arm_*", {}, (20, 2, 20, 2000)),
    "bandit4arm": ("hbayesdm/bandit4arm_*", {}, (10, 4, 10, 2000)),
    "bandit4arm2": ("hbayesdm/bandit4arm2_*", {}, (10, 4, 10, 3000)),
    "prl": ("hbayesdm/prl_example*", {}, (20, 2, 20, 2000)),
    "prl_multipleB": ("hbayesdm/prl_multipleB*", {"game": "block"}, (3, 2, 9, 1800)),
}


def read_study(data_directory, name):
    path, arguments, _ = STUDIES[name]
    return hb.read_trials(data_directory / path, **arguments)
