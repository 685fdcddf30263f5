"""Power for differences between groups and between conditions."""

import pickle

import numpy as np
import planned_study
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from synchronous_executor import SynchronousExecutor

import hierbandit as hb

pytestmark = pytest.mark.filterwarnings("ignore:.* replicates. .* unconverged")
MODEL = hb.Model.load("rl", prior_mean=0.4, b=4)
TASK = hb.Task(2, 15, 20, hb.BetaRates(2, 2))


def simulate_condition_effects(**options):
    """Return each subject's true effect in the study that `hb.power` would fit."""
    task = hb.Task(2, 2, 1, {"a": hb.BetaRates(2, 2), "b": hb.BetaRates(2, 2)})
    executor = SynchronousExecutor([{"p_above": 0.5, "converged": True}])
    options |= {"sd": 1, "n_subjects": 2000, "replicates": 1, "progressbar": False}
    hb.power(MODEL, task, "epsilon", (0.3, 0.4), between="condition", executor=executor, **options)
    (job,) = executor.jobs
    epsilon = job.study.simulate_trials().frame.pivot_table("true_epsilon", "subject", "condition")
    return logit(epsilon["b"]) - logit(epsilon["a"])


def test_power_between_conditions_requires_condition_sd():
    with pytest.raises(ValueError, match="between='condition' needs condition_sd="):
        simulate_condition_effects()


@pytest.mark.parametrize("condition_sd", [0, 0.4])
def test_power_condition_sd_determines_sd_of_effects(condition_sd):
    effect_sd = simulate_condition_effects(condition_sd=condition_sd).std()
    assert_allclose(effect_sd, np.sqrt(2) * condition_sd, rtol=0.05, atol=1e-9)


@pytest.mark.parametrize(
    ("values", "expected"), [((0.2, 0.4), 0.5), ((0.4, 0.2), 0.25), ((0.3, 0.3), 0.75)]
)
def test_power_mixed_signs_counts_only_true_direction(values, expected):
    results = [{"p_above": p_above, "converged": True} for p_above in (0.99, 0.98, 0.97, 0.01)]
    executor = SynchronousExecutor(results)
    table = hb.power(
        MODEL, TASK, "epsilon", values, sd=1, n_subjects=6, replicates=4, executor=executor
    )
    assert table.loc[(6, 20), "power"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": "condition"}, "a task with two conditions"),
        ({"values": (0.2, 0.3, 0.4)}, "two values of epsilon"),
        ({"truth": {"epsilon": 0.3}}, "truth must not contain epsilon"),
        ({"prob": 95}, "prob must be between 0 and 1"),
    ],
)
def test_power_invalid_argument_raises(options, message):
    options = {"values": (0.2, 0.4), "sd": 1, "n_subjects": 6} | options
    with pytest.raises(ValueError, match=message):
        hb.power(MODEL, TASK, "epsilon", **options)


def test_power_trials_cycle_subjects_and_games_in_unconfounded_groups():
    trials = planned_study.read_table(planned_study.build_table(subject_count=2))
    executor = SynchronousExecutor([{"p_above": 0.99, "converged": True}])
    options = {"sd": 0, "n_subjects": 4, "n_games": 3, "replicates": 1, "executor": executor}
    model = MODEL.replace(b="group")
    table = hb.power(model, trials, "epsilon", (0.2, 0.4), schedule=planned_study.RATES, **options)
    assert table.loc[(4, 3), "power"] == 1
    simulated = pickle.loads(pickle.dumps(executor.jobs[0])).study.simulate_trials()
    assert simulated.games["game"].tolist() == [1, 2, 3] * 4
    assert simulated.codes.lengths.tolist() == ([36] * 3 + [40] * 3) * 2
    subjects = simulated.frame.groupby("subject").first()
    assert subjects["group"].tolist() == ["first", "second", "second", "first"]
    assert_allclose(subjects["true_epsilon"], [0.2, 0.4, 0.4, 0.2])
    assert subjects.groupby("group")["true_b"].nunique().tolist() == [1, 1]


def test_power_trials_between_conditions_uses_their_conditions():
    table = planned_study.build_table().assign(condition=lambda table: table["age"] > 30)
    trials = planned_study.read_table(table)
    executor = SynchronousExecutor([{"p_above": 0.99, "converged": True}])
    options = {"sd": 0, "condition_sd": 0, "replicates": 1, "executor": executor}
    options |= {"between": "condition", "schedule": planned_study.RATES}
    hb.power(MODEL, trials, "epsilon", (0.2, 0.4), n_subjects=3, **options)
    frame = executor.jobs[0].study.simulate_trials().frame
    assert_allclose(frame["true_epsilon"], np.where(frame["age"] > 30, 0.4, 0.2))
    with pytest.raises(ValueError, match="n_subjects=2, every subject has the condition"):
        hb.power(MODEL, trials, "epsilon", (0.2, 0.4), n_subjects=2, **options)


@pytest.mark.slow
def test_power_zero_effect_equals_false_positive_rate():
    options = {"sd": 0.6, "n_subjects": 16, "sampler": {"chains": 2, "draws": 150}}
    task = hb.Task(2, 15, 10, hb.BetaRates(2, 2))
    null_effect = hb.power(MODEL, task, "epsilon", (0.3, 0.3), replicates=100, **options)
    large_effect = hb.power(MODEL, task, "epsilon", (0.15, 0.5), replicates=5, **options)
    print(null_effect.to_string(), large_effect.to_string(), sep="\n")
    assert null_effect["failed"].item() == 0
    assert null_effect["lower"].item() <= 0.05 <= null_effect["upper"].item()
    assert large_effect["power"].item() >= 0.8


@pytest.mark.slow
def test_power_large_condition_effect_is_detected():
    task = hb.Task(2, 15, 10, {"rich": hb.BetaRates(4, 2), "poor": hb.BetaRates(2, 4)})
    table = hb.power(
        MODEL,
        task,
        "epsilon",
        (0.6, 0.15),
        sd=0.5,
        condition_sd=0.1,
        n_subjects=8,
        between="condition",
        replicates=2,
        sampler={"chains": 2, "draws": 50},
        progressbar=False,
    )
    assert table["below"].item() == 1
