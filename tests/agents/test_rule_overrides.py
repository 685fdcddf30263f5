"""No optimization bypasses a method that a subclass overrides."""

import numpy as np
import pytest
from example_rules import (
    RATE,
    Delta,
    Uninformed,
    compute_reference,
    evaluate_tensor,
    simulate_trials,
)
from numpy.testing import assert_allclose

import hierbandit as hb


@pytest.fixture(scope="module")
def trials():
    return simulate_trials()


def test_log_likelihood_tensor_dbm_subclass_in_a_long_game_uses_its_belief():
    class UninformedDBM(Uninformed, hb.DBM):
        pass

    model = hb.Model(UninformedDBM(), hb.Softmax(), prior_mean=0.5, prior_weight=2, gamma=0.8)
    frame = simulate_trials(520, 1).frame.assign(choice=1)
    actual = evaluate_tensor(model, hb.read_trials(frame, arms=[1, 2]), beta=3)
    assert_allclose(actual, 520 * np.log(0.5))


def test_log_likelihood_rl_subclass_with_a_constructor_keeps_its_arguments(trials):
    class Scaled(hb.RL):
        def __init__(self, factor=1, **options):
            super().__init__(**options)
            self.factor = factor

        def update(self, values, state, reward):
            return super().update(values, state, self.factor * reward)

    model = hb.Model(Scaled(3), hb.Softmax(), prior_mean=0, epsilon=RATE, beta=1)
    assert_allclose(
        model.log_likelihood(trials).sum(), compute_reference(trials, lambda values: 3 * values)
    )


def test_log_likelihood_subclass_of_a_learner_with_a_fast_variant_uses_its_belief(trials):
    class Optimized(Delta):
        def get_linear_variant(self):
            return Delta()

    class UninformedDelta(Uninformed, Optimized):
        pass

    actual = hb.Model(UninformedDelta(), hb.Softmax()).log_likelihood(trials, rate=RATE, beta=2)
    assert_allclose(actual, np.log(0.5))


@pytest.mark.parametrize("kind", ["mixin", "WinLoss subclass"])
def test_log_likelihood_inherited_flag_does_not_skip_infer(kind):
    class CopiesChosenArm:
        def infer(self, values, state, chosen, outcome):
            return self.update(values, chosen, outcome)

    if kind == "mixin":
        learner = type("Copying", (CopiesChosenArm, Delta), {})()
    else:
        learner = type("Copying", (hb.WinLoss,), {"infer": CopiesChosenArm.infer})(Delta())
    trials = simulate_trials(has_losses=True)
    actual = hb.Model(learner, hb.Softmax()).log_likelihood(trials, rate=RATE, beta=2)
    assert_allclose(actual, np.log(0.5))


@pytest.mark.parametrize("method", ["log_probabilities", "scores"])
def test_log_likelihood_tensor_policy_override_is_not_bypassed(method):
    class Uniform:
        def log_probabilities(self, values, beliefs, inputs):
            return 0 * beliefs.mean - np.log(2)

        def scores(self, values, beliefs, trials_left):
            return 0 * beliefs.mean

    mixin = type("Mixin", (), {method: getattr(Uniform, method)})
    model = hb.Model(Delta(), type("Derived", (mixin, hb.Softmax), {})())
    actual = evaluate_tensor(model, simulate_trials(4, 60), rate=RATE, beta=3)
    assert_allclose(actual, 240 * np.log(0.5))


@pytest.mark.slow
def test_check_contract_fast_variant_wrong_only_in_long_games_raises():
    class UninformedDelta(Uninformed, Delta):
        pass

    class WrongFastVariant(Delta):
        def get_fast_variant(self, horizon):
            return UninformedDelta() if horizon > 500 else None

    with pytest.raises(AssertionError, match="fast path"):
        hb.check_contract(WrongFastVariant())


class Fading(hb.RL):
    def idle(self, values, state, n_trials):
        return state._replace(base=state.base * 0.9**n_trials)


def test_init_subclass_overridden_idle_resets_drifts_and_starts_at_rest():
    assert (Fading().drifts, Fading().starts_at_rest, hb.RL().drifts) == (True, False, False)
