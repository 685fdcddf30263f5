"""The sentences of the methods paragraph on the study's design."""

import pandas as pd
import pytest

import hierbandit as hb
from hierbandit.reporting.design import describe_data, describe_design_inputs

TABLE = pd.DataFrame(
    {
        "cue": list("xyxyxyx"),
        "left": list("ABAABAA"),
        "right": ["B", "A", "B", None, "C", "B", "B"],
        "third": [None, "C", None, None, None, None, None],
        "choice": ["A", "C", "B", "A", "C", None, "B"],
        "reward": [1, 0, 1, 0, None, None, 1],
        "forced": [False, False, True, False, False, False, False],
        "phase": ["main"] * 4 + ["transfer"] * 3,
        "size": 2.0,
        "pupil": 0.1,
    }
)


@pytest.fixture(scope="module")
def trials():
    return hb.read_trials(
        TABLE,
        subject=None,
        available=["left", "right", "third"],
        context="cue",
        arm_covariates={"magnitude": ["size"] * 3},
        trial_covariates=["pupil"],
        scored={"phase": "main"},
    )


def test_describe_data_every_trial_type_counts_each_once(trials):
    assert list(describe_data(trials)) == [
        "We modelled 2 free choices among 2 to 3 arms per trial, out of 3, made by 1 subject in "
        "1 game.",
        "Trials belonged to 2 contexts, and each context had its own arms.",
        "Missed trials (1) were neither scored nor learned from.",
        "Forced trials (1) were learned from but not scored.",
        "Trials that offered one arm (1) were learned from but not scored.",
        "Other free choices (2) were learned from but not scored.",
        "No outcome was shown after 1 choice.",
    ]


def test_describe_design_inputs_policy_options_names_only_inputs_that_are_read(trials):
    policy = hb.Softmax(covariates=["magnitude"], side_bias=True, perseveration=True)
    assert list(describe_design_inputs(hb.Model(hb.RL(), policy).agent, trials)) == [
        "Choice probabilities were normalized over the arms offered on each trial.",
        "The model read the arm covariate magnitude.",
        "A positive side bias favoured the first position of each trial, whichever arm it held.",
        "Perseveration referred to the last choice in the same context.",
    ]


def test_describe_design_inputs_all_arms_offered_names_arm_of_side_bias():
    trials = hb.read_trials(TABLE[["choice", "reward"]], subject=None, arms=list("BAC"))
    agent = hb.Model(hb.RL(), hb.Softmax(side_bias=True)).agent
    assert list(describe_design_inputs(agent, trials)) == [
        "A positive side bias favoured the arm B."
    ]
