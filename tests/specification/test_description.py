"""The text description of a model."""

import numpy as np
import oracles
import pytest

import hierbandit as hb

TABLE = oracles.generate_trial_table(0, 3, [4, 4]).assign(
    condition=lambda table: np.array(["x", "y"])[table["game"]]
)


TRIALS = hb.read_trials(TABLE, arms=range(3))


def split_normalized_lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def build_dbm_model(**settings):
    return hb.Model(hb.DBM(), hb.PowerSoftmax(), **settings)


def test_describe_model_without_trials_lists_settings_and_priors():
    model = build_dbm_model(
        prior_mean=0.25,
        gamma="age",
        priors={"gamma": {"age": "Cauchy(0, 0.1)"}, "b": {"sd": "Exponential(2)"}},
        citation="A source.",
    )
    assert split_normalized_lines(repr(model)) == [
        "DBM with PowerSoftmax",
        "prior_mean = 0.25",
        "log(prior_weight) ~ 1",
        "intercept ~ Normal(1.5, 1)",
        "logit(gamma) ~ age",
        "intercept ~ Normal(0, 1.5)",
        "effects ~ Normal(0, 0.75)",
        "age ~ Cauchy(0, 0.1)",
        "log(b) ~ auto",
        "intercept ~ Normal(1.5, 1)",
        "effects ~ Normal(0, 0.75)",
        "sd ~ Exponential(2)",
        "auto: condition + (1 | subject) + (1 | subject:condition), less what the data lack",
        "A source.",
    ]


def test_describe_model_explicit_priors_match_pymc_model():
    priors = {
        "intercept": "Normal(0.5, 2)",
        "effects": "Normal(0, 0.3)",
        "sd": "HalfNormal(0.4)",
        "1 | subject:condition": "HalfNormal(0.1)",
    }
    model = build_dbm_model(prior_mean=0.5, prior_weight=6, b=3, priors={"gamma": priors})
    assert split_normalized_lines(model.describe(TRIALS))[3:-1] == [
        "logit(gamma) ~ 1 + condition + (1 | subject) + (1 | subject:condition)",
        "intercept ~ Normal(0.5, 2)",
        "condition (standardised) ~ Normal(0, 0.3)",
        "sd(1|subject) ~ HalfNormal(0.4)",
        "sd(1|subject:condition) ~ HalfNormal(0.1)",
    ]
    prior_arguments = {
        variable.name: [
            float(np.squeeze(argument.eval(mode="FAST_COMPILE")))
            for argument in variable.owner.inputs[2:]
        ]
        for variable in model.to_pymc(TRIALS).free_RVs
    }
    assert prior_arguments == {
        "gamma_Intercept": pytest.approx([0.5, 2]),
        "gamma_condition": pytest.approx([0, 0.3]),
        "gamma_1|subject_sd": pytest.approx([0, 0.4]),
        "gamma_1|subject_z": [0, 1],
        "gamma_1|subject:condition_sd": pytest.approx([0, 0.1]),
        "gamma_1|subject:condition_z": [0, 1],
    }
