"""A fit verifies user-defined rules, and locates non-finite log probabilities."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from example_rules import FIT_METHODS, RATE, Delta, simulate_trials
from numpy.testing import assert_allclose

import hierbandit as hb


@pytest.fixture(scope="module")
def trials():
    return simulate_trials()


class DecaysOnce(Delta):
    def idle(self, values, state, n_trials):
        return 0.8 * state


@pytest.mark.parametrize("method", FIT_METHODS)
def test_fit_idle_ignoring_n_trials_raises(trials, method):
    with pytest.raises(ValueError, match="n_trials"):
        FIT_METHODS[method](hb.Model(DecaysOnce(), hb.Softmax(), rate=RATE), trials)


@pytest.mark.slow
def test_fit_ml_faulty_subclass_of_a_built_in_inside_win_loss_raises():
    class DriftsOnce(hb.HGF):
        def idle(self, values, state, n_trials):
            return state._replace(variance=state.variance + 1)

    with pytest.raises(ValueError, match="n_trials"):
        hb.Model(hb.WinLoss(DriftsOnce()), hb.Softmax()).fit_ml(simulate_trials(has_losses=True))


def test_to_pymc_coupled_learner_averaging_over_games_raises(trials):
    class AveragesGames(Delta):
        def infer(self, values, state, chosen, reward):
            return state - 0.5 * state.mean()

    with pytest.raises(ValueError, match="without sums"):
        hb.Model(AveragesGames(), hb.Softmax()).to_pymc(trials)


def test_to_pymc_wrong_gradient_raises_unless_the_parameter_is_fixed(trials):
    class Detached(Delta):
        def update(self, values, state, reward):
            return super().update(jax.lax.stop_gradient(values), state, reward)

    hb.Model(Detached(), hb.Softmax(), rate=RATE).to_pymc(trials)
    with pytest.raises(ValueError, match="finite differences"):
        hb.Model(Detached(), hb.Softmax()).to_pymc(trials)


class DecaysByTable(Delta):
    def idle(self, values, state, n_trials):
        return state * jnp.take(0.9 ** np.arange(4), n_trials.astype(int))


class KnowsSafeArm(Delta):
    marked_arm = "safe"

    def belief(self, values, state):
        return hb.Belief(jnp.where(values["is_marked"], 0.5, state))


class ComparesTwoArms(hb.Softmax):
    def scores(self, values, beliefs, trials_left):
        first, second = beliefs.mean
        return values["beta"] * jnp.stack([first - second, second - first])


class Nonsmooth(hb.Softmax):
    def score(self, values, belief):
        return values["beta"] * (jnp.abs(belief.mean - 0.2) + jnp.floor(200 * belief.mean) / 200)


@pytest.mark.parametrize(
    ("learner", "policy"),
    [(DecaysByTable(), ComparesTwoArms()), (KnowsSafeArm(), Nonsmooth())],
    ids=str,
)
def test_log_likelihood_tensor_rule_for_one_design_is_accepted(learner, policy):
    trials = simulate_trials(4, 20, ("risky", "safe"))
    model = hb.Model(learner, policy)
    rate, beta = pt.dscalars("rate", "beta")
    tensor = model.log_likelihood_tensor(trials, rate=rate, beta=beta)
    actual = tensor.eval({rate: 0.31416, beta: 2}, mode="FAST_COMPILE")
    assert_allclose(actual, model.log_likelihood(trials, rate=0.31416, beta=2).sum())


def test_to_pymc_contract_is_verified_once_and_only_for_user_rules(trials, monkeypatch):
    class Unverified(Delta):
        pass

    verified = []
    monkeypatch.setattr(
        "hierbandit.likelihood.verification.assert_comparisons",
        lambda agent, _: verified.append(str(agent.learner)),
    )
    for learner in (hb.RL(), Unverified(), Unverified()):
        hb.Model(learner, hb.Softmax()).to_pymc(trials)
    assert verified == ["Unverified"]


# Non-finite log probabilities


class UndefinedAboveTen(hb.Softmax):
    def score(self, values, belief):
        return values["beta"] * jnp.where(belief.mean > 10, jnp.nan, belief.mean)


@pytest.mark.parametrize("method", [*FIT_METHODS, "log_likelihood"])
def test_fit_nan_on_one_trial_names_subject_game_and_trial(method):
    frame = simulate_trials(12, 20).frame
    is_outlier = (frame["game"] == 3) & (frame["trial"] == 11)
    trials = hb.read_trials(frame.assign(reward=frame["reward"].mask(is_outlier, 40.5)))
    run = FIT_METHODS.get(method, lambda model, trials: model.log_likelihood(trials, beta=2))
    with pytest.raises(ValueError, match=r"trial 12 .*subject 's1', game 3\)"):
        run(hb.Model(Delta(), UndefinedAboveTen(), rate=RATE), trials)


@pytest.mark.slow
def test_fit_ml_maximum_at_the_boundary_of_a_nan_region_raises(trials):
    class UndefinedAtLowGain(hb.Softmax):
        def score(self, values, belief):
            return jnp.where(values["beta"] < 2, jnp.nan, 10 * values["beta"]) * belief.mean

    with pytest.raises(ValueError, match=r"trial 1 .*nan at .*beta = 2"):
        hb.Model(Delta(), UndefinedAtLowGain(), rate=RATE).fit_ml(trials, starts=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::hierbandit.ConvergenceWarning")
@pytest.mark.parametrize("method", ["fit_ml", pytest.param("fit", marks=pytest.mark.slow)])
def test_fit_built_in_rule_overflowing_names_the_trial(trials, method):
    with pytest.raises(ValueError, match=r"trial 2 .*subject 's1', game 1\)"):
        FIT_METHODS[method](hb.Model(hb.HGF(), hb.Softmax(), tonic_volatility=800), trials)


def test_simulate_nan_on_one_trial_names_subject_game_and_trial():
    class UndefinedOnLastTrial(hb.Softmax):
        def scores(self, values, beliefs, trials_left):
            return jnp.where((trials_left == 0) & (values["beta"] > 1), jnp.nan, beliefs.mean)

    model = hb.Model(Delta(), UndefinedOnLastTrial(), rate=RATE)
    with pytest.raises(ValueError, match=r"trial 5 \(subject 2, game 1\)"):
        model.simulate(hb.Task(2, 5, 2, hb.BetaRates(2, 2)), 2, seed=1, beta=[1, 2])


def test_prior_predictive_check_nan_probability_names_subject_game_and_trial():
    class UndefinedOnLastTrial(hb.Softmax):
        def scores(self, values, beliefs, trials_left):
            return jnp.where(trials_left == 0, jnp.nan, beliefs.mean)

    task = hb.Task(2, 5, 2, hb.BetaRates(2, 2))
    trials = hb.RandomAgent().simulate(task, 2, seed=1)
    model = hb.Model(Delta(), UndefinedOnLastTrial(), rate=RATE)
    with pytest.raises(ValueError, match=r"trial 5 .*\(subject 1, game 1\)"):
        hb.prior_predictive_check(model, trials, schedule=task)


def test_log_likelihood_greedy_policy_keeps_negative_infinity():
    trials = hb.read_trials(pd.DataFrame({"subject": 1, "choice": [1, 2], "reward": [1, 0]}))
    actual = hb.Model(hb.FBM(), hb.KG()).log_likelihood(trials, prior_mean=0.5, prior_weight=2)
    assert_allclose(actual, [np.log(0.5), -np.inf])
