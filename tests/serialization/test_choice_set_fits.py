"""Saved fits with offers, contexts, covariates, payoffs and unscored trials (simulated data)."""

import json
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit

import hierbandit as hb
from hierbandit.serialization.trials_file import decode_trials, encode_trials, find_differences

pytestmark = pytest.mark.filterwarnings("ignore::hierbandit.ConvergenceWarning")
# A very short fit of `build_model()` to `read_study()`.
STORED_FILE = Path(__file__).with_name("fit_format_2_choice_sets.nc")
REWARD_RATES = {"A": 0.8, "B": 0.5, "C": 0.2}


class PupilRL(hb.Learner):
    parameters = hb.RL().parameters
    required_covariates = ("pupil",)

    def start(self, values):
        return values["prior_mean"]

    def update(self, values, state, reward):
        return state + values["epsilon"] * values["pupil"] * (reward - state)

    def belief(self, values, state):
        return hb.Belief(state)


def simulate_frame():
    """Simulate a delta rule that also weighs magnitudes, on two of three arms in two contexts."""
    generator = np.random.default_rng(1)
    rows = []
    for subject, game in np.ndindex(3, 2):
        values = {(cue, arm): 0.0 for cue in ("red", "blue") for arm in REWARD_RATES}
        for trial in range(12):
            cue = ("red", "blue")[trial % 2]
            arms = generator.permutation(list(REWARD_RATES))[:2].tolist()
            sizes = generator.integers(10, 100, 2)
            payoffs = [float(generator.random() < REWARD_RATES[arm]) for arm in arms]
            scores = 4 * np.array([values[cue, arm] for arm in arms]) + 0.02 * sizes
            position = int(generator.random() < expit(scores[1] - scores[0]))
            choice = None if trial == 5 else arms[position]
            if choice is not None:
                values[cue, choice] += 0.4 * (payoffs[position] - values[cue, choice])
            pupil = generator.random()
            rows.append([subject, game, cue, *arms, *sizes, *payoffs, choice, pupil, trial > 1])
    columns = "subject game cue left right size_l size_r pay_l pay_r choice pupil is_main"
    return pd.DataFrame(rows, columns=columns.split()).assign(simulated=True)


def read_study():
    return hb.read_trials(
        simulate_frame(),
        available=["left", "right"],
        context="cue",
        arm_covariates={"magnitude": ["size_l", "size_r"]},
        trial_covariates=["pupil"],
        payoffs=["pay_l", "pay_r"],
        scored="is_main",
    )


def build_model():
    return hb.Model(hb.RL(), hb.Softmax(covariates=["magnitude"]), prior_mean=0)


def compute_log_likelihood_by_loop(frame, epsilon, beta, weight, has_pupil_gain):
    """Return the log-likelihood of one game."""
    values, total = {}, 0.0
    for row in frame.dropna(subset="choice").itertuples():
        left, right = (values.get((row.cue, arm), 0.0) for arm in (row.left, row.right))
        logit = beta * (left - right) + weight * (row.size_l - row.size_r)
        is_left = row.choice == row.left
        total += row.is_main * np.log(expit(logit if is_left else -logit))
        value, reward = (left, row.pay_l) if is_left else (right, row.pay_r)
        rate = epsilon * (row.pupil if has_pupil_gain else 1)
        values[row.cue, row.choice] = value + rate * (reward - value)
    return total


def assert_log_likelihood_matches_loop(fit, has_pupil_gain=False):
    draw = fit.cell_draws.isel(chain=0, draw=-1)
    expected = [
        compute_log_likelihood_by_loop(
            frame,
            *(float(draw[name][subject]) for name in ("epsilon", "beta", "magnitude_weight")),
            has_pupil_gain,
        )
        for (subject, _), frame in fit.trials.frame.groupby(["subject", "game"])
    ]
    assert_allclose(fit.log_likelihood["choices"][0, -1], expected, atol=1e-8)


def assert_same_trials(actual, expected):
    assert actual.fingerprint == expected.fingerprint
    for field in fields(hb.Trials):
        if field.name not in ("frame", "games", "codes", "origin"):
            assert getattr(actual, field.name) == getattr(expected, field.name)
    actual_arrays, expected_arrays = actual.codes.get_row_arrays(), expected.codes.get_row_arrays()
    assert list(actual_arrays) == list(expected_arrays)
    for name, array in expected_arrays.items():
        assert_array_equal(actual_arrays[name], array, strict=True)


@pytest.fixture(scope="module")
def stored_fit():
    return hb.load(STORED_FILE)


@pytest.mark.parametrize("row_shape", [(1, 1), (1, 2), (2, 3)])
def test_decode_trials_arrays_of_up_to_three_axes_returns_same_trials(row_shape):
    trials = read_study()
    expected_outcomes = np.random.default_rng(0).random((len(trials), *row_shape))
    expected_outcomes[3, 0] = np.nan
    codes = replace(trials.codes, expected_outcomes=expected_outcomes)
    trials = replace(trials, codes=codes, contexts=(1, ("a", 2.5)))
    files, record = encode_trials(trials)
    assert_same_trials(decode_trials(files, json.loads(json.dumps(record))), trials)


def test_decode_trials_unknown_array_raises_with_its_name(monkeypatch):
    trials = read_study()
    arrays = trials.codes.get_row_arrays() | {"gaze": np.ones((len(trials), 2))}
    with monkeypatch.context() as patch:
        patch.setattr(type(trials.codes), "get_row_arrays", lambda _: arrays)
        encoded = encode_trials(trials)
    with pytest.raises(ValueError, match=r"unknown input 'gaze'\. Upgrade"):
        decode_trials(*encoded)


def test_find_differences_changed_covariate_names_its_column():
    trials = read_study()
    covariates = dict(trials.codes.covariates)
    covariates["magnitude"] = covariates["magnitude"] + [0, 1]
    changed = replace(trials, codes=replace(trials.codes, covariates=covariates))
    assert find_differences(trials, changed) == ["column 'covariates:magnitude[1]' of codes"]


def test_load_stored_choice_sets_gives_recorded_results(stored_fit):
    expected = json.loads(STORED_FILE.with_suffix(".json").read_text())
    assert stored_fit.trials.fingerprint == expected["fingerprint"]
    assert stored_fit.summary()["mean"].to_dict() == pytest.approx(expected["summary"], rel=1e-12)
    assert repr(stored_fit.model) == repr(build_model())
    assert stored_fit.trials.contexts == ("blue", "red")
    assert stored_fit.trials.payoff_columns == ("pay_l", "pay_r")
    specification = stored_fit.hierarchy.predictors["magnitude_weight"].specification
    assert specification.parameter.covariate == "magnitude"
    assert_log_likelihood_matches_loop(stored_fit)


@pytest.mark.extended
def test_save_choice_sets_loads_same_trials_and_beliefs(stored_fit, tmp_path):
    stored_fit.save(tmp_path / "fit.nc")
    loaded = hb.load(tmp_path / "fit.nc")
    assert_same_trials(loaded.trials, stored_fit.trials)
    assert_log_likelihood_matches_loop(loaded)
    values = {"epsilon": 0.4, "beta": 4, "magnitude_weight": 0.02}
    expected = build_model().beliefs(read_study(), **values)
    assert_frame_equal(loaded.model.beliefs(loaded.trials, **values), expected)


@pytest.mark.extended
def test_load_user_rule_with_covariate_verifies_log_likelihood(stored_fit, tmp_path):
    # The rule has the stored fit's parameters, so those draws serve without sampling.
    model = stored_fit.model.replace(learner=PupilRL())
    fit = replace(stored_fit, model=model, agent=model.agent.bind_to_trials(stored_fit.trials))
    fit.save(tmp_path / "fit.nc", log_likelihood=False)
    loaded = hb.load(tmp_path / "fit.nc", rules=[PupilRL()])
    assert_same_trials(loaded.trials, read_study())
    assert_log_likelihood_matches_loop(loaded, has_pupil_gain=True)

    def update_without_pupil(self, values, state, reward):
        return state + values["epsilon"] * (reward - state)

    edited_rule = type("PupilRL", (PupilRL,), {"update": update_without_pupil})()
    with pytest.raises(ValueError, match="does not reproduce the stored log-likelihood"):
        hb.load(tmp_path / "fit.nc", rules=[edited_rule])
