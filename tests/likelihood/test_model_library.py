"""Every named model and rule option, against a reference loop written from its equations."""

from functools import partial

import game_oracles
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import hierbandit as hb
from hierbandit.agents.registry import get_built_in_rules
from hierbandit.agents.rules import Rule
from hierbandit.likelihood import Likelihood

BINARY = oracles.generate_trial_table(4, 2, [14, 1, 9, 14], irregular=True)
TWO_ARMS = oracles.generate_trial_table(5, 2, [14, 1, 9, 14], 2, irregular=True)
NOISE = np.random.default_rng(0).normal(size=200)
LOSSES = BINARY.assign(loss=BINARY["reward"] * 0 - 2.0 * (NOISE[: len(BINARY)] > 0))
POINTS = LOSSES.assign(reward=BINARY["reward"] + 50 + 10 * NOISE[-len(BINARY) :])
AMOUNTS = TWO_ARMS.assign(reward=TWO_ARMS["reward"] + 3 * NOISE[: len(TWO_ARMS)])
PLUS_MINUS = TWO_ARMS.assign(reward=50 * TWO_ARMS["reward"] - 25)

HGF_VALUES = {"tonic_volatility": -1.5, "beta": 3}
SOFT_KG_VALUES = {"prior_mean": 0.3, "prior_weight": 4, "b": 3, "weight": 0.5}
LEARNING_RATES = {"epsilon_win": 0.3, "epsilon_loss": 0.6}
DUAL_RATE_VALUES = {"epsilon_positive": 0.3, "epsilon_negative": 0.6, "beta": 2}
SENSITIVITIES = {"sensitivity_win": 4, "sensitivity_loss": 1.5}
KALMAN_VALUES = {"prior_mean": 1, "prior_sd": 3, "noise_sd": 2, "beta": 0.7}
DAW_VALUES = {"prior_mean": 60, "prior_sd": 6, "drift_sd": 3, "retention": 0.9, "resting_mean": 45}
ALL_OPTIONS_MODEL = hb.Model(
    hb.RL(rates="error", forgetting=True),
    hb.PowerSoftmax(lapse=True, perseveration=True, side_bias=True),
)
ALL_OPTIONS_VALUES = 0.4, 0.3, 0.6, 0.2, 3, 0.8, -0.5, 0.1
# By model: the table, the parameter values, the oracle, and the oracle's arguments.
CASES = {
    "banditNarm_delta": (
        LOSSES,
        {"epsilon": 0.3, "beta": 2},
        game_oracles.run_delta_rule,
        (0.3, 2),
    ),
    "bandit4arm_4par": (
        LOSSES,
        LEARNING_RATES | SENSITIVITIES,
        game_oracles.run_gain_loss_rule,
        (0.3, 0.6, 4, 1.5),
    ),
    "bandit4arm_lapse": (
        LOSSES,
        LEARNING_RATES | SENSITIVITIES | {"lapse": 0.1},
        game_oracles.run_gain_loss_rule,
        (0.3, 0.6, 4, 1.5, 0.1),
    ),
    "banditNarm_2par_lapse": (
        LOSSES,
        LEARNING_RATES | {"lapse": 0.1},
        game_oracles.run_gain_loss_rule,
        (0.3, 0.6, 1, 1, 0.1),
    ),
    "banditNarm_singleA_lapse": (
        LOSSES,
        SENSITIVITIES | {"epsilon": 0.3, "lapse": 0.1},
        game_oracles.run_gain_loss_rule,
        (0.3, 0.3, 4, 1.5, 0.1),
    ),
    "banditNarm_lapse_decay": (
        LOSSES,
        LEARNING_RATES | SENSITIVITIES | {"lapse": 0.1, "decay": 0.2},
        game_oracles.run_gain_loss_rule,
        (0.3, 0.6, 4, 1.5, 0.1, 0.2),
    ),
    "banditNarm_kalman_filter": (
        POINTS,
        DAW_VALUES | {"beta": 0.1},
        partial(game_oracles.run_kalman_filter, beta=0.1),
        (60, 6, 4, 3, 0.9, 45),
    ),
    "prl_rp": (PLUS_MINUS, DUAL_RATE_VALUES, game_oracles.run_dual_rate_rule, (0.3, 0.6, 2)),
    "prl_ewa": (
        TWO_ARMS,
        {"phi": 0.7, "rho": 0.4, "beta": 2},
        game_oracles.run_ewa_rule,
        (0.7, 0.4, 2),
    ),
    "prl_fictitious": (
        PLUS_MINUS,
        {"epsilon": 0.3, "beta": 2, "side_bias": -0.5},
        game_oracles.run_fictitious_rule,
        (0.3, 0.3, 2, 0.25),
    ),
    "prl_fictitious_woa": (
        TWO_ARMS,
        {"epsilon": 0.3, "beta": 2},
        game_oracles.run_fictitious_rule,
        (0.3, 0.3, 2),
    ),
    "prl_fictitious_rp": (
        TWO_ARMS,
        DUAL_RATE_VALUES | {"side_bias": 1},
        game_oracles.run_fictitious_rule,
        (0.3, 0.6, 2, -0.5),
    ),
    "prl_fictitious_rp_woa": (
        TWO_ARMS,
        DUAL_RATE_VALUES,
        game_oracles.run_fictitious_rule,
        (0.3, 0.6, 2),
    ),
    "kalman": (
        AMOUNTS,
        KALMAN_VALUES,
        partial(game_oracles.run_kalman_filter, beta=0.7),
        (1, 3, 2),
    ),
    "kalman_hybrid": (
        AMOUNTS,
        KALMAN_VALUES | {"bonus": 0.4},
        partial(game_oracles.run_kalman_filter, beta=0.7, bonus=0.4),
        (1, 3, 2),
    ),
    hb.Model(hb.Kalman(drifting=True, certain=1), hb.Softmax(thompson=True, bonus=True)): (
        AMOUNTS,
        KALMAN_VALUES | {"bonus": 0.4, "drift_sd": 0.5},
        partial(game_oracles.run_kalman_filter, beta=0.7, bonus=0.4, certain=1),
        (1, 3, 2, 0.5),
    ),
    ALL_OPTIONS_MODEL: (
        BINARY,
        dict(zip(ALL_OPTIONS_MODEL.agent.parameters, ALL_OPTIONS_VALUES, strict=True)),
        game_oracles.run_forgetting_rule,
        ALL_OPTIONS_VALUES,
    ),
    hb.Model(hb.RL(sensitivity="outcome"), hb.Softmax(), prior_mean=0, beta=1): (
        BINARY,
        {"epsilon": 0.3, "sensitivity_positive": 4, "sensitivity_negative": 1.5},
        game_oracles.run_sensitivity_rule,
        (0.3, 4, 1.5),
    ),
    hb.Model(hb.DBM(), hb.PowerSoftmax(bonus=True), gamma=1): (
        BINARY,
        {"prior_mean": 0.3, "prior_weight": 4, "b": 3, "bonus": 2},
        game_oracles.run_fbm_with_bonus,
        (0.3, 4, 3, 2),
    ),
    hb.Model(hb.HGF(), hb.Softmax()): (
        BINARY,
        HGF_VALUES,
        game_oracles.run_per_arm_oracle,
        (oracles.HGF, oracles.apply_softmax, HGF_VALUES),
    ),
    hb.Model(hb.FBM(), hb.SoftKG()): (
        BINARY,
        SOFT_KG_VALUES,
        game_oracles.run_per_arm_oracle,
        (oracles.FBM, oracles.apply_soft_kg, SOFT_KG_VALUES),
    ),
}


def test_get_built_in_rules_equals_the_public_names_and_the_rules_of_the_cases():
    registered = get_built_in_rules(Rule)
    public_members = {name: getattr(hb, name) for name in hb.__all__}
    public_rules = {
        name: member
        for name, member in public_members.items()
        if isinstance(member, type)
        and issubclass(member, Rule)
        and member not in (hb.Learner, hb.Policy, hb.WinLoss)
    }
    assert public_rules == registered
    agents = [(hb.Model.load(key) if isinstance(key, str) else key).agent for key in CASES]
    tested_classes = {type(rule) for agent in agents for rule in (agent.learner, agent.policy)}
    # KG has no likelihood. test_knowledge_gradient.py compares its simulations with the oracle.
    assert tested_classes - {hb.WinLoss} == set(registered.values()) - {hb.KG}


@pytest.mark.parametrize("model", CASES, ids=lambda model: str(getattr(model, "agent", model)))
def test_likelihood_library_model_equals_oracle(model):
    table, values, rule, arguments = CASES[model]
    if isinstance(model, str):
        model = hb.Model.load(model)
    trials = hb.read_trials(table)
    expected = game_oracles.compute_log_likelihood(rule, table, len(trials.arms), *arguments)
    likelihood = Likelihood.from_trials(
        model.agent, trials, np.zeros(8, dtype=int), backend="prefix_tree"
    )
    values = {**model.hierarchy(trials).fixed, **values}
    point = np.array([[values[name]] for name in model.agent.parameters], dtype=float)
    scored = trials.codes.scored
    assert_allclose(
        likelihood.build_pointwise_function(np.arange(scored.sum()))(point),
        expected[scored],
        atol=1e-10,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", hb.named_models().index)
def test_check_contract_named_model_passes(name):
    agent = hb.Model.load(name).agent
    assert len(hb.check_contract(agent.learner, agent.policy)) == 5


@pytest.mark.parametrize(
    ("learner", "policy"),
    [
        (ALL_OPTIONS_MODEL.agent.learner, ALL_OPTIONS_MODEL.agent.policy),
        (hb.Kalman(reverting=True), hb.Softmax(thompson=True, bonus=True)),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (
                    hb.RL(rates="outcome", experience=True, fictitious=True, forgetting=True),
                    hb.PowerSoftmax(),
                ),
                (hb.WinLoss(hb.RL(fictitious=True, sensitivity=True), ["epsilon"]), hb.Softmax()),
                (hb.Kalman(certain=2, drifting=True), hb.Softmax(lapse=True, bonus=True)),
                (hb.DBM(), hb.SoftKG(thompson=True, bonus=True, perseveration=True)),
                (hb.HGF(), hb.Softmax(side_bias=True, lapse=True)),
            ]
        ),
    ],
    ids=str,
)
@pytest.mark.extended
def test_check_contract_combined_options_passes(learner, policy):
    assert len(hb.check_contract(learner, policy)) == 5


def test_regressors_kalman_filter_equal_analytic_values():
    rows = {"subject": 1, "choice": ["a", None, "a", "b"], "reward": [10, 0, 0, None]}
    trials = hb.read_trials(pd.DataFrame(rows, index=list("wxyz")))
    table = hb.Model.load("kalman").regressors(trials, prior_mean=2, prior_sd=2, noise_sd=2, beta=1)
    assert list(table.index) == list("wxyz")
    assert_allclose(table["chosen_value"], [2, np.nan, 6, 2])
    assert_allclose(table["unchosen_value"], [2, np.nan, 2, 4])
    assert_allclose(table["prediction_error"], [8, np.nan, -6, np.nan])
    assert_allclose(table["chosen_sd"], [2, np.nan, 2**0.5, 2])
    assert_allclose(table["chosen_probability"], expit([0, np.nan, 4, -2]))
    assert_allclose(table["choice_entropy"].iloc[0], np.log(2))


@pytest.mark.parametrize("name", ["dbm", "rl"])
@pytest.mark.parametrize(("loss", "win"), [(-1, 1), (0, 10), (-5, 0)])
def test_log_likelihood_two_reward_levels_are_coded_as_binary(name, loss, win):
    model = hb.Model.load(name)
    values = dict.fromkeys(model.agent.parameters, 0.4)
    trials = hb.read_trials(BINARY.assign(reward=loss + (win - loss) * BINARY["reward"]))
    expected = oracles.compute_log_likelihood(model.agent, BINARY, (0, 1, 2), values)
    assert_allclose(model.log_likelihood(trials, **values), expected)
    assert f"above {(loss + win) / 2:g} counts as 1" in model.describe(trials)


@pytest.mark.parametrize(
    ("name", "reward", "message"),
    [
        ("dbm", BINARY["reward"] + 1, "has 2 in row .*are 1.0, 2.0. Map"),
        ("fictitious", BINARY["reward"].mask(BINARY.index == 2, 0.5), "has 0.5 in row 2"),
        ("rl", POINTS["reward"] - 50, "cannot be negative.*Softmax"),
    ],
)
def test_fit_unsupported_rewards_raises_with_hint(name, reward, message):
    with pytest.raises(ValueError, match=message):
        hb.Model.load(name).fit(hb.read_trials(BINARY.assign(reward=reward), verbatim="reward"))


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: hb.Model(hb.RL(), hb.Softmax(bonus=True)), "needs the variance"),
        (lambda: hb.Model(hb.Kalman(), hb.PowerSoftmax()), "can be negative"),
        (lambda: hb.Model(hb.RL(fictitious=True, outcomes="any"), hb.PowerSoftmax()), "negative"),
        (lambda: hb.Softmax(lapse=0.1), "give it to hb.Model"),
        (lambda: hb.RL(rates="two"), "must be one of 'one', 'outcome', 'error'"),
        (lambda: hb.Model.load("rl", links={"epsilon": "log"}), "one of logit, probit"),
    ],
)
def test_constructor_incompatible_options_raises(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()


def test_normal_rewards_simulated_moments_match_parameters():
    task = hb.Task(2, 60, 200, hb.NormalRewards(50, 5, 4, drift_sd=3, retention=0.8))
    frame = hb.RandomAgent().simulate(task, 2, seed=1).frame
    mean = frame["rate_1"].where(frame["choice"] == 1, frame["rate_2"])
    steps = frame["rate_1"] - 50 - 0.8 * (frame["rate_1"].shift() - 50)
    actual = mean.mean(), (frame["reward"] - mean).std(), steps[frame["trial"] > 1].std()
    assert_allclose(actual, [50, 4, 3], rtol=0.02)
