"""Every rule on random offers, contexts and covariates, against a plain loop."""

from collections.abc import Callable
from typing import NamedTuple

import choice_set_oracles as reference
import jax.numpy as jnp
import numpy as np
import oracles
import pandas as pd
import pytest
from choice_set_oracles import Design, generate_table, read_table
from numpy.testing import assert_allclose
from scipy.special import entr

import hierbandit as hb
from hierbandit.agents.registry import get_built_in_rules
from hierbandit.agents.rules import Rule
from hierbandit.likelihood import Likelihood

VALUES = {
    "prior_mean": 0.4,
    "prior_weight": 3.0,
    "gamma": 0.8,
    "epsilon": 0.3,
    "decay": 0.15,
    "tonic_volatility": -1.2,
    "prior_sd": 0.6,
    "noise_sd": 0.5,
    "drift_sd": 0.2,
    "beta": 2.5,
    "b": 2.0,
    "weight": 0.6,
    "bonus": 0.7,
    "perseveration": 0.8,
    "side_bias": -0.5,
    "size_weight": 1.3,
    "lapse": 0.1,
}
OPTIONS = {"perseveration": True, "side_bias": True, "lapse": True, "covariates": ["size"]}
RAGGED = Design()
PAIRS = Design(offer_sizes=(2,), context_count=1)
MANY_SLOTS = Design(label_count=7, offer_sizes=(2, 4), has_new_labels_in_each_game=True)


class ArousalLearner(hb.Learner):
    """Learns size times reward, at a rate that arousal scales and a forced choice halves."""

    parameters = (hb.Parameter("epsilon", "logit"),)
    required_covariates = ("size", "arousal", "forced")

    def start(self, values):
        return jnp.zeros_like(values["epsilon"])

    def update(self, values, state, reward):
        rate = values["epsilon"] * values["arousal"] / (1 + values["forced"])
        return state + rate * (values["size"] * reward - state)

    def belief(self, values, state):
        return hb.Belief(state)


class ArousalOracle:
    def __init__(self):
        self.channels = np.zeros(2)

    def get_value(self):
        return self.channels[0] - self.channels[1]

    def update_with_covariates(self, outcome, size, row):
        rate = VALUES["epsilon"] * row["arousal"] * (0.5 if row["is_forced"] else 1)
        for channel, reward in enumerate(outcome):
            self.channels[channel] += rate * (size * reward - self.channels[channel])

    def advance_trial(self):
        pass


class NormalizingPolicy(hb.Policy):
    """Divides each arm's expected amount by the total on offer. Arousal scales the gain."""

    parameters = (hb.Parameter("beta", "log"),)
    required_covariates = ("size", "arousal")

    def score(self, values, belief):
        return values["size"] * belief.mean

    def scores(self, values, beliefs, trials_left):
        amounts = self.score(values, beliefs)
        return values["beta"] * values["arousal"] * amounts / amounts.sum(0)


def score_softmax(offers, row, trials_left):
    return [VALUES["beta"] * offer.arm.get_value() for offer in offers]


def score_power_softmax(offers, row, trials_left):
    return [VALUES["b"] * np.log(offer.arm.get_value()) for offer in offers]


def score_soft_kg(offers, row, trials_left):
    return oracles.apply_soft_kg([offer.arm for offer in offers], trials_left=trials_left, **VALUES)


def score_exploration(offers, row, trials_left):
    variances = np.array([offer.arm.get_variance() for offer in offers])
    scaled = score_softmax(offers, row, trials_left) / np.sqrt(2 * variances.mean())
    return scaled + VALUES["bonus"] * np.sqrt(variances)


def score_normalized(offers, row, trials_left):
    amounts = np.array([offer.size * offer.arm.get_value() for offer in offers])
    return VALUES["beta"] * row["arousal"] * amounts / amounts.sum()


def bind_values(arm_class, *arguments):
    return lambda label: arm_class(*arguments, **VALUES)


class Case(NamedTuple):
    learner: hb.Learner
    policy: hb.Policy
    design: Design
    create_arm: Callable
    compute_scores: Callable

    @property
    def model(self):
        return hb.Model(self.learner, self.policy)

    @property
    def values(self):
        return {name: VALUES[name] for name in self.model.agent.parameters}

    def run_plain_loop(self, table):
        offer_size = table[self.design.list_columns("offer")].count(axis=1)
        table = table.assign(is_forced=table["forced"] | (offer_size == 1))
        return reference.run_plain_loop(
            table, self.design, self.create_arm, self.compute_scores, self.values
        )


CASES = {
    "rl_pairs": Case(hb.RL(), hb.Softmax(), PAIRS, bind_values(oracles.RL), score_softmax),
    "rl_swapped_sides": Case(
        hb.RL(),
        hb.Softmax(perseveration=True, covariates=["size"]),
        Design(label_count=2, offer_sizes=(2,), context_count=1),
        bind_values(oracles.RL),
        score_softmax,
    ),
    "soft_kg_pairs": Case(
        hb.FBM(),
        hb.SoftKG(side_bias=True),
        Design(offer_sizes=(1, 2)),
        bind_values(oracles.FBM),
        score_soft_kg,
    ),
    "rl_ragged": Case(
        hb.RL(), hb.PowerSoftmax(), MANY_SLOTS, bind_values(oracles.RL), score_power_softmax
    ),
    "forgetting": Case(
        hb.RL(forgetting=True),
        hb.Softmax(**OPTIONS),
        RAGGED,
        bind_values(reference.ForgettingRL),
        score_softmax,
    ),
    "fictitious": Case(
        hb.RL(fictitious=True),
        hb.Softmax(perseveration=True),
        MANY_SLOTS,
        bind_values(reference.FictitiousRL),
        score_softmax,
    ),
    "dbm": Case(
        hb.DBM(), hb.PowerSoftmax(**OPTIONS), RAGGED, bind_values(oracles.DBM), score_power_softmax
    ),
    "fbm_soft_kg": Case(
        hb.FBM(), hb.SoftKG(**OPTIONS), RAGGED, bind_values(oracles.FBM), score_soft_kg
    ),
    "hgf_win_loss": Case(
        hb.HGF(),
        hb.Softmax(),
        Design(has_losses=True),
        bind_values(oracles.WinLoss, oracles.HGF),
        score_softmax,
    ),
    "kalman": Case(
        hb.Kalman(drifting=True),
        hb.Softmax(thompson=True, bonus=True),
        RAGGED,
        bind_values(reference.Kalman, False),
        score_exploration,
    ),
    "kalman_certain": Case(
        hb.Kalman(drifting=True, certain="s3"),
        hb.Softmax(thompson=True, bonus=True),
        RAGGED,
        lambda label: reference.Kalman(label == "s3", **VALUES),
        score_exploration,
    ),
    "user_learner": Case(
        ArousalLearner(),
        hb.Softmax(),
        Design(has_losses=True),
        lambda label: ArousalOracle(),
        score_softmax,
    ),
    "user_policy": Case(
        hb.FBM(), NormalizingPolicy(lapse=True), RAGGED, bind_values(oracles.FBM), score_normalized
    ),
}


def test_cases_cover_every_built_in_rule():
    tested = {type(rule) for case in CASES.values() for rule in (case.learner, case.policy)}
    assert set(get_built_in_rules(Rule).values()) - tested == {hb.KG}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
@pytest.mark.parametrize("name", CASES)
def test_log_likelihood_random_design_equals_plain_loop(name, seed):
    case = CASES[name]
    table = generate_table(seed, case.design)
    expected, _, _ = case.run_plain_loop(table)
    actual = case.model.log_likelihood(read_table(table, case.design), **case.values)
    assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.extended
@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_random_design_each_backend_equals_plain_loop(name, monkeypatch):
    case = CASES[name]
    table = generate_table(4, case.design, game_lengths=(24, 9, 17), subject_count=3)
    trials = read_table(table, case.design)
    point = np.array(list(case.values.values()))

    def compute_total(shifted_point):
        for parameter, value in zip(case.values, shifted_point, strict=True):
            monkeypatch.setitem(VALUES, parameter, value)
        return np.nansum(case.run_plain_loop(table)[0])

    expected_gradient = oracles.compute_central_differences(compute_total, point)
    expected_value = compute_total(point)
    game_cell = np.zeros(len(trials.games), dtype=int)
    for backend in ("batched_scan", "prefix_tree"):
        likelihood = Likelihood.from_trials(case.model.agent, trials, game_cell, backend)
        value, gradient = likelihood.value_and_gradient(point[:, None])
        assert_allclose(value, expected_value, rtol=1e-10)
        assert_allclose(gradient[:, 0], expected_gradient, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.extended if "user" in name else pytest.mark.slow)
        for name in CASES
        if name != "kalman_certain"
    ],
)
def test_check_contract_rules_with_covariates_and_options_pass(name):
    passed = hb.check_contract(CASES[name].learner, CASES[name].policy)
    assert "the gradient equals finite differences" in passed


def test_log_likelihood_greedy_kg_is_uniform_over_the_best_offered_arms():
    def score_kg(offers, row, trials_left):
        return oracles.apply_kg([offer.arm for offer in offers], trials_left)

    case = Case(hb.FBM(), hb.KG(), RAGGED, bind_values(oracles.FBM), score_kg)
    table = generate_table(5, RAGGED)
    with np.errstate(divide="ignore"):
        expected, _, _ = case.run_plain_loop(table)
    assert_allclose(case.model.log_likelihood(read_table(table, RAGGED), **case.values), expected)


@pytest.mark.parametrize("name", ["forgetting", "fictitious"])
def test_beliefs_and_regressors_random_design_equal_plain_loop(name):
    case = CASES[name]
    table = generate_table(6, case.design)
    trials = read_table(table, case.design)
    _, probability_rows, value_rows = case.run_plain_loop(table)
    probabilities = pd.DataFrame(probability_rows).reindex(columns=trials.arms).fillna(0)
    values = pd.DataFrame(value_rows).reindex(columns=trials.arms)
    beliefs = case.model.beliefs(trials, **case.values)
    assert_allclose(beliefs[[f"probability_{arm}" for arm in trials.arms]], probabilities)
    assert_allclose(beliefs[[f"value_{arm}" for arm in trials.arms]], values)

    is_chosen = table["choice"].to_numpy()[:, None] == np.array(trials.arms, dtype=object)
    is_alternative = (probabilities > 0) & ~is_chosen & is_chosen.any(axis=1, keepdims=True)
    regressors = case.model.regressors(trials, **case.values)
    assert_allclose(regressors["chosen_value"], values.where(is_chosen).mean(axis=1))
    assert_allclose(regressors["unchosen_value"], values.where(is_alternative).mean(axis=1))
    assert_allclose(regressors["choice_entropy"], entr(probabilities).sum(axis=1))


def test_beliefs_missed_trial_without_its_covariate_has_unknown_probabilities():
    case = CASES["user_policy"]
    table = generate_table(0, case.design)
    beliefs = case.model.beliefs(read_table(table, case.design), **case.values)
    total = beliefs.filter(like="probability_").sum(axis=1, skipna=False)
    assert_allclose(total, np.where(table["choice"].isna(), np.nan, 1))


def test_beliefs_hundreds_of_labels_use_sparse_columns_and_few_slots():
    design = Design(4, (2,), 1, has_new_labels_in_each_game=True)
    table = generate_table(0, design, game_lengths=[12] * 10, subject_count=8)
    trials = read_table(table, design)
    assert (len(trials.arms) > 300, trials.choice_sets.slot_count) == (True, 4)
    case = CASES["rl_pairs"]._replace(design=design)
    beliefs = case.model.beliefs(trials, **case.values)
    _, probability_rows, value_rows = case.run_plain_loop(table)
    for prefix, rows, fill_value in [
        ("value_", value_rows, np.nan),
        ("probability_", probability_rows, 0),
    ]:
        actual = beliefs.filter(like=prefix)
        expected = pd.DataFrame(rows)[list(trials.arms)].fillna(fill_value)
        assert actual.sparse.density <= 4 / len(trials.arms)
        assert_allclose(actual.sparse.to_dense(), expected)


def test_log_likelihood_every_arm_offered_in_any_order_equals_no_offers():
    design = Design(label_count=3, offer_sizes=(3,), context_count=1)
    table = generate_table(7, design)
    offers = table[design.list_columns("offer")].to_numpy()
    wins = table[design.list_columns("win")].to_numpy()
    by_label = {label: wins[offers == label] for label in ("s0", "s1", "s2")}
    plain = hb.read_trials(
        table[["subject", "game", "trial", "choice", "forced", "counts"]].assign(**by_label),
        reward={label: label for label in by_label},
        scored="counts",
    )
    model = hb.Model(hb.FBM(), hb.SoftKG(perseveration=True, thompson=True, lapse=True))
    values = {name: VALUES[name] for name in model.agent.parameters}
    actual = model.log_likelihood(read_table(table, design), **values)
    assert_allclose(actual, model.log_likelihood(plain, **values), rtol=1e-12)


def test_beliefs_missed_trial_without_a_context_is_unknown():
    rows = {"cue": ["x", None, "y"], "choice": ["a", None, "b"], "reward": [1, None, 0]}
    trials = hb.read_trials(pd.DataFrame(rows).assign(subject=1), context="cue")
    beliefs = CASES["rl_pairs"].model.beliefs(trials, **CASES["rl_pairs"].values)
    assert_allclose(beliefs[["probability_a", "value_b"]], [[0.5, 0.4], [np.nan] * 2, [0.5, 0.4]])
