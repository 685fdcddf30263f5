"""A simulated factorial study with one trial per game, for tests of design matrices."""

import numpy as np
import pandas as pd

import hierbandit as hb


def build_factorial_table():
    """Return 12 subjects in 3 groups (dx), each with 2 conditions by 2 sessions."""
    levels = {"subject": range(1, 13), "condition": ["a", "b"], "visit": ["s1", "s2"]}
    table = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    subject_index = table["subject"].to_numpy() - 1
    row_index = np.arange(len(table))
    drugs = ["placebo", "low", "high"]
    return table.assign(
        game=row_index % 4,
        choice=row_index % 2,
        reward=row_index // 2 % 2,
        simulated=True,
        dx=np.array(["c", "p", "q"])[subject_index % 3],
        code=subject_index % 3 + 1,
        drug=pd.Categorical(np.array(drugs)[subject_index // 4], drugs),
        age=np.array([54, 19, 23, 31, 64, 28, 47, 36, 72, 41, 58, 26], np.int8)[subject_index],
        years=np.array([12, 9, 16, 11, 18, 10, 13, 20, 8, 15, 17, 14], np.int8)[subject_index],
        x=np.sin(row_index**2).round(3),
        sd=np.cos(subject_index).round(3),
    )


TABLE = build_factorial_table()
TRIALS = hb.read_trials(TABLE, game="game")


def build_hierarchy(formula, trials=TRIALS, **arguments):
    return hb.Model.load("delta", epsilon=formula, **arguments).hierarchy(trials)


def build_predictor(formula, trials=TRIALS, **arguments):
    return build_hierarchy(formula, trials, **arguments).predictors["epsilon"]


def get_design_matrix(hierarchy):
    """Return the design matrix of epsilon's ordinary coefficients, with a row for each game."""
    predictor = hierarchy.predictors["epsilon"]
    columns = np.hstack([effect.columns for effect in predictor.common_effects])
    return (columns @ np.linalg.inv(predictor.basis))[hierarchy.game_cell]
