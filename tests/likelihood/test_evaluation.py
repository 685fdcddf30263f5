"""The likelihood of every learner with every policy. Few shapes are used, since each compiles."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from studies import LONG_GAMES, SHORT_GAMES, TYPICAL_RANGES, Study

import hierbandit as hb
from hierbandit.agents import learners, policies
from hierbandit.agents.agent import Agent
from hierbandit.agents.trial_inputs import GameBatch
from hierbandit.likelihood.prefix_tree import layout
from hierbandit.likelihood.replay import replay_games

LEARNERS = [hb.DBM(), hb.FBM(), hb.RL(), hb.HGF()]
POLICIES = [hb.PowerSoftmax(), hb.Softmax()]
AGENTS = [Agent(*rules) for rules in itertools.product(LEARNERS, POLICIES)]
LOOKAHEAD_AGENTS = [Agent(learner, hb.SoftKG()) for learner in LEARNERS[:2]]
parametrize_agents = pytest.mark.parametrize("agent", AGENTS + LOOKAHEAD_AGENTS, ids=str)
parametrize_learners = pytest.mark.parametrize(
    "agent", [Agent(learner, hb.PowerSoftmax()) for learner in LEARNERS], ids=str
)

EXTREME_VALUES = {
    "prior_mean": (1e-9, 0.4, 1 - 1e-9),
    "prior_weight": (1e-4, 5, 1e6),
    "gamma": (0, 0.8, 1),
    "epsilon": (0, 0.3, 1),
    "b": (0, 3, 1e4),
    "beta": (0, 3, 1e4),
    "tonic_volatility": (-50, -2, 0),
}


def test_rule_tables_contain_every_exported_rule():
    for package, base, table in (
        (learners, learners.Learner, [*LEARNERS, hb.WinLoss(hb.RL()), hb.Kalman()]),
        (policies, policies.Policy, [*POLICIES, hb.KG(), hb.SoftKG()]),
    ):
        exported = {getattr(package, name) for name in package.__all__}
        subclasses = {rule for rule in exported if base in getattr(rule, "__mro__", ())[1:]}
        assert subclasses == set(map(type, table))


@pytest.mark.parametrize("table", [SHORT_GAMES, LONG_GAMES], ids=["short", "long"])
def test_trial_tables_contain_every_kind_of_trial(table):
    assert table["choice"].isna().any()
    assert table["reward"].isna().any()
    assert table["forced"].any()
    assert (table["trial"].diff() > 1).any()


@parametrize_agents
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_likelihood_and_replay_random_parameters_equal_oracle(agent, seed):
    study = Study(agent, SHORT_GAMES)
    parameters = study.draw_parameters(seed)
    expected = study.compute_oracle_by_trial(parameters)
    value, _ = study.likelihood.value_and_gradient(parameters)
    assert_allclose(
        value, np.bincount(study.row_cell[study.is_scored], expected), rtol=0, atol=1e-9
    )
    assert_allclose(study.compute_pointwise(parameters), expected, rtol=0, atol=1e-9)
    assert_allclose(study.compute_replay_by_trial(parameters), expected, rtol=0, atol=1e-9)


@parametrize_agents
def test_gradient_short_games_equals_finite_differences(agent):
    Study(agent, SHORT_GAMES).assert_matches_oracle()


@pytest.mark.parametrize("policy", [hb.Softmax(), hb.PowerSoftmax()], ids=str)
def test_gradient_two_arms_in_batched_scan_equals_finite_differences(policy):
    table = oracles.generate_trial_table(3, 4, [15] * 4, n_arms=2, irregular=True)
    Study(Agent(hb.RL(), policy), table, (0, 1), "batched_scan").assert_matches_oracle()


@parametrize_learners
@pytest.mark.extended
def test_gradient_long_games_equals_finite_differences(agent):
    Study(agent, LONG_GAMES).assert_matches_oracle(tolerance=1e-6)


@parametrize_agents
@pytest.mark.extended
def test_gradient_short_games_equals_autodiff_of_replay(agent):
    study = Study(agent, SHORT_GAMES)
    codes = study.trials.codes
    parameters = study.draw_parameters()

    def compute_total(parameters):
        values = study.label_parameters(parameters[:, study.game_cell])
        batch = GameBatch.from_trials(study.trials)
        tables = replay_games(
            agent, "choices", values, batch.build_inputs(), batch.build_feedback()
        )
        log_probability = tables["log_probability"]
        return jnp.sum(log_probability[codes.time, codes.arm, codes.game] * codes.scored)

    _, gradient = study.likelihood.value_and_gradient(parameters)
    assert_allclose(gradient, jax.jit(jax.grad(compute_total))(parameters), rtol=1e-9, atol=1e-9)


@parametrize_agents
def test_likelihood_permuted_rows_and_arms_is_unchanged(agent):
    order = np.random.default_rng(0).permutation(len(SHORT_GAMES))
    shuffled = SHORT_GAMES.iloc[order].reset_index(drop=True)
    shuffled["choice"] = shuffled["choice"].map({0: "right", 1: "left", 2: "middle"})
    study, permuted = Study(agent, SHORT_GAMES), Study(agent, shuffled, ("left", "middle", "right"))
    parameters = study.draw_parameters()
    results = [case.likelihood.value_and_gradient(parameters) for case in (study, permuted)]
    assert_allclose(np.vstack(results[1]), np.vstack(results[0]), rtol=1e-11, atol=1e-11)

    by_row = np.full(len(SHORT_GAMES), np.nan)
    by_row[study.is_scored] = study.compute_oracle_by_trial(parameters)
    assert_allclose(
        permuted.compute_pointwise(parameters), by_row[order][permuted.is_scored], atol=1e-9
    )
    assert_allclose(
        permuted.compute_replay_by_trial(parameters), by_row[order][permuted.is_scored], atol=1e-9
    )


@parametrize_learners
def test_likelihood_single_trial_games_is_uniform(agent):
    study = Study(agent, oracles.generate_trial_table(0, 2, [1, 1, 1, 1]))
    value, gradient = study.likelihood.value_and_gradient(study.draw_parameters())
    assert_allclose(value, [4 * np.log(1 / 3)] * 2)
    assert_allclose(gradient, 0, atol=1e-12)


def test_likelihood_cell_without_scored_choices_is_zero():
    study = Study(
        AGENTS[0], SHORT_GAMES.assign(forced=SHORT_GAMES["forced"] | (SHORT_GAMES["subject"] == 1))
    )
    study.assert_matches_oracle()
    assert study.likelihood.value_and_gradient(study.draw_parameters())[0][1] == 0


def test_from_trials_no_scored_choice_raises():
    with pytest.raises(ValueError, match="missed, forced or unscored"):
        Study(AGENTS[0], SHORT_GAMES.assign(forced=True))


@pytest.mark.parametrize(
    ("policy", "rewards"), [(hb.Softmax(), [-2, 0, 0.5, 3]), (hb.PowerSoftmax(), [0, 0.5, 3])]
)
def test_likelihood_rl_with_real_rewards_equals_oracle(policy, rewards):
    table = SHORT_GAMES.assign(reward=np.random.default_rng(0).choice(rewards, len(SHORT_GAMES)))
    Study(Agent(hb.RL(), policy), table).assert_matches_oracle()


def test_value_reward_beyond_float32_precision_equals_oracle():
    rewards = np.random.default_rng(0).choice([0, 2**24 + 1], len(SHORT_GAMES))
    study = Study(Agent(hb.RL(), hb.Softmax()), SHORT_GAMES.assign(reward=rewards))
    parameters = study.draw_parameters() * [[1], [1], [2.0**-26]]
    value = study.likelihood.value(parameters)
    assert_allclose(value, study.compute_oracle_by_cell(parameters), rtol=1e-12)


@pytest.mark.parametrize(("game_count", "bits"), [(4000, 16), (8000, 17)])
@pytest.mark.extended
def test_prefix_tree_near_uint16_index_limit_equals_batched_scan(game_count, bits):
    table = oracles.generate_trial_table(4, 1, [16] * game_count, n_arms=3)
    tree, scan = (
        Study(AGENTS[0], table, backend=backend) for backend in ("prefix_tree", "batched_scan")
    )
    assert tree.likelihood.backend.layout.blocks.beliefs.node.size.bit_length() == bits
    actual, expected = (
        study.likelihood.value_and_gradient(tree.draw_parameters()) for study in (tree, scan)
    )
    assert_allclose(np.vstack(actual), np.vstack(expected), rtol=1e-10)


@pytest.mark.parametrize("agent", [AGENTS[0], LOOKAHEAD_AGENTS[1]], ids=str)
@pytest.mark.extended
def test_likelihood_several_blocks_equals_oracle(agent):
    # Renumbered copies of three subjects make a large study whose oracle is cheap.
    copy_count = 100
    small = Study(agent, oracles.generate_trial_table(3, 3, [12] * 14 + [5, 1], irregular=True))
    copies = [small.table.assign(subject=small.row_cell + 3 * copy) for copy in range(copy_count)]
    large = Study(agent, pd.concat(copies, ignore_index=True))
    assert len(jax.tree.leaves(large.likelihood.backend.layout.blocks)[0]) >= 2

    parameters = large.draw_parameters()
    by_copy = parameters.reshape(-1, copy_count, 3).transpose(0, 2, 1)

    def compute_oracle(by_copy):
        sums = np.zeros((3, copy_count))
        np.add.at(sums, small.row_cell[small.is_scored], small.compute_oracle_by_trial(by_copy))
        return sums.T.ravel()

    value, gradient = large.likelihood.value_and_gradient(parameters)
    assert_allclose(value, compute_oracle(by_copy), rtol=0, atol=1e-9)
    assert_allclose(
        gradient, oracles.compute_central_differences(compute_oracle, by_copy), rtol=1e-5, atol=1e-6
    )
    _, game = np.unique(large.trials.codes.game[large.is_scored], return_inverse=True)
    by_game = np.bincount(game, small.compute_oracle_by_trial(by_copy).T.ravel())
    assert_allclose(
        large.likelihood.build_pointwise_function(game)(parameters), by_game, rtol=0, atol=1e-9
    )

    masked_value, _ = large.likelihood.value_and_gradient(parameters, np.arange(len(value)) == 7)
    assert_allclose(masked_value[7], value[7], rtol=1e-12)
    assert (masked_value == 0).any()


@parametrize_agents
def test_log_likelihood_simulated_trials_equals_choice_probabilities(agent):
    values = {name: np.linspace(*TYPICAL_RANGES[name], 3) for name in agent.parameters}
    model = hb.Model(agent.learner, agent.policy)
    # The shape of the short study, whose replay is already compiled.
    trials = model.simulate(hb.Task(3, 12, 6, hb.BetaRates(2, 2)), 3, seed=0, **values)
    simulated = np.log(trials.frame["choice_probability"])
    by_row = {name: np.repeat(value, 6 * 12) for name, value in values.items()}
    assert_allclose(
        simulated, oracles.compute_log_likelihood(agent, trials.frame, (1, 2, 3), by_row), atol=1e-9
    )
    by_game = {name: np.repeat(value, 6) for name, value in values.items()}
    assert_allclose(simulated, model.log_likelihood(trials, **by_game), atol=1e-9)


@pytest.mark.parametrize("table", [SHORT_GAMES, LONG_GAMES], ids=["short", "long"])
def test_likelihood_dbm_with_gamma_one_equals_fbm(table):
    dbm, fbm = (Study(Agent(rule, hb.PowerSoftmax()), table) for rule in (hb.DBM(), hb.FBM()))
    parameters = fbm.draw_parameters()
    value, gradient = dbm.likelihood.value_and_gradient(np.insert(parameters, 2, 1, axis=0))
    expected = fbm.likelihood.value_and_gradient(parameters)
    assert_allclose(value, expected[0], rtol=0, atol=1e-6)
    assert_allclose(np.delete(gradient, 2, axis=0), expected[1], rtol=1e-6, atol=1e-6)


EXTREME_STUDIES = [pytest.param(agent, SHORT_GAMES, id=f"{agent}, short") for agent in AGENTS] + [
    pytest.param(agent, LONG_GAMES, id=f"{agent}, long")
    for agent in AGENTS
    if isinstance(agent.policy, hb.PowerSoftmax)
]


def build_extreme_grid(agent):
    """Return every combination of extreme values, by parameter, cell and combination."""
    table = np.array(list(itertools.product(*(EXTREME_VALUES[name] for name in agent.parameters))))
    return np.repeat(table.T[:, None], 3, axis=1)


@pytest.mark.parametrize(("agent", "table"), EXTREME_STUDIES)
def test_value_and_gradient_extreme_parameters_are_finite(agent, table):
    study = Study(agent, table)
    failures = [
        parameters[:, 0].tolist()
        for parameters in np.moveaxis(build_extreme_grid(agent), -1, 0)
        if not np.isfinite(np.vstack(study.likelihood.value_and_gradient(parameters))).all()
    ]
    assert failures == []


@pytest.mark.parametrize(("agent", "table"), EXTREME_STUDIES)
def test_value_extreme_parameters_equals_oracle(agent, table):
    study = Study(agent, table)
    failures = []
    all_parameters = build_extreme_grid(agent)
    for parameters, expected in zip(
        np.moveaxis(all_parameters, -1, 0),
        study.compute_oracle_by_trial(all_parameters).T,
        strict=True,
    ):
        # The oracle is not finite where a value is exactly 0. The gain scales rounding errors.
        is_finite = np.isfinite(expected)
        tolerance = 1e-9 + 1e-7 * parameters[-1, 0]
        by_trial = study.compute_pointwise(parameters)
        total = np.sum(study.likelihood.value_and_gradient(parameters)[0])
        error = np.abs(by_trial - expected)[is_finite].max()
        if not (error < tolerance and np.isclose(total, by_trial.sum(), 1e-9, tolerance)):
            failures.append((parameters[:, 0].tolist(), float(error)))
    assert failures == []


def test_value_extreme_gain_is_never_positive():
    # With gamma near 0 all values are equal, and b scales their rounding errors.
    study = Study(AGENTS[0], LONG_GAMES)
    rng = np.random.default_rng(0)
    low, high = np.array([[-200, 0, -400, 40], [0, 3, -100, 500]])[..., None]
    draws = np.exp(rng.uniform(low, high, (300, 4, 3)))
    assert not any((study.likelihood.value(draw) > 0).any() for draw in draws)


@pytest.mark.parametrize("table", [SHORT_GAMES, LONG_GAMES], ids=["short", "long"])
@pytest.mark.parametrize("logit", [-90, -45, -16, 16, 40])
def test_likelihood_dbm_with_extreme_logit_equals_oracle(table, logit):
    # The posterior of prior_mean reaches such logits for perseverative subjects.
    study = Study(Agent(hb.DBM(), hb.PowerSoftmax()), table)
    step = 1e-4
    means = special.expit(logit + np.array([0, -step, step]))
    parameters = np.tile(np.array([means, [500] * 3, [0.6] * 3, [0.5] * 3])[:, None], (1, 3, 1))
    value, gradient = study.likelihood.value_and_gradient(parameters[..., 0])
    parameters[0] = np.minimum(parameters[0], 1 - 1e-15)
    exact, below, above = study.compute_oracle_by_trial(parameters).sum(0)
    assert_allclose(value.sum(), exact, rtol=0, atol=1e-6)
    logit_derivative = gradient[0].sum() * means[0] * (1 - means[0])
    assert_allclose(logit_derivative, (above - below) / (2 * step), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(("gamma", "weight"), [(0.9, 6), (1 - 1e-9, 6), (1, 6), (0.9999, 1e4)])
@pytest.mark.extended
def test_likelihood_dbm_fast_variant_underflow_falls_back(gamma, weight):
    # 1,100 wins and then 900 losses make densities that had underflowed significant again.
    table = oracles.generate_trial_table(3, 1, [2000])
    table["choice"] = 0
    table["reward"] = (table.index < 1100).astype(float)
    study = Study(hb.Model(hb.DBM(), hb.PowerSoftmax()).agent, table)
    parameters = np.array([[0.01], [weight], [gamma], [2.0]])
    expected = study.compute_oracle_by_trial(parameters)
    assert_allclose(study.compute_pointwise(parameters), expected, rtol=0, atol=1e-6)
    value, gradient = study.likelihood.value_and_gradient(parameters)
    assert_allclose([value, study.likelihood.value(parameters)], expected.sum(), rtol=0, atol=1e-4)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(("agent", "table"), EXTREME_STUDIES)
@pytest.mark.extended
def test_value_and_gradient_extra_padding_are_unchanged(agent, table, monkeypatch):
    baseline = Study(agent, table)
    monkeypatch.setattr(layout, "compute_padded_width", lambda width, cell_count: 2 * width + 13)
    padded = Study(agent, table)
    parameters = baseline.draw_parameters()
    results = [case.likelihood.value_and_gradient(parameters) for case in (baseline, padded)]
    assert_allclose(*map(np.vstack, results), rtol=1e-10, atol=1e-10)


def test_likelihood_very_long_dbm_game_equals_oracle():
    agent = hb.Model(hb.DBM(), hb.PowerSoftmax()).agent
    table = oracles.generate_trial_table(3, 1, [560])
    table.loc[table.index % 20 > 0, "choice"] = 0
    Study(agent, table).assert_matches_oracle(tolerance=1e-6)


def test_value_subclass_with_scaled_idle_equals_oracle():
    class TimeScaledDBM(hb.DBM):
        def idle(self, values, state, n_trials):
            return super().idle(values, state, 2.5 * n_trials)

    scaled, plain = (
        Study(Agent(learner, hb.PowerSoftmax()), SHORT_GAMES)
        for learner in (TimeScaledDBM(), hb.DBM())
    )
    parameters = plain.draw_parameters()
    expected = plain.compute_oracle_by_cell(parameters ** [[1], [1], [2.5], [1]])
    assert_allclose(scaled.likelihood.value(parameters), expected, rtol=0, atol=1e-9)
