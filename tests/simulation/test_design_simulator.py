import choice_set_oracles
import numpy as np
import oracles
import pandas as pd
import planned_study
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planned_study import RATES
from studies import LONG_GAMES

import hierbandit as hb

VALUES = {"prior_mean": 0.5, "epsilon": 0.4, "beta": 4}
MODEL = hb.Model(hb.RL(), hb.Softmax(), **VALUES)
POINTS = pd.DataFrame({"subject": 1, "choice": list("abab"), "a": [5, 1, 2, 7], "b": [0, 3, 9, 4]})
POINTS["reward"] = [5, 3, 2, 4]


def simulate_replications(trials, schedule=None, count=1):
    return [MODEL.simulate(trials, schedule=schedule, seed=seed) for seed in range(count)]


def test_simulate_trials_free_trials_follow_simulated_history():
    trials = hb.read_trials(LONG_GAMES.sample(frac=1, random_state=0))
    replications = simulate_replications(trials, hb.Task(3, 1, 1, hb.FixedRates([0, 0.3, 1])), 20)
    original = trials.frame
    replicated = replications[0].frame
    assert replications[0].simulated
    assert hb.read_trials(replicated, arms=trials.arms).fingerprint == replications[0].fingerprint
    assert_array_equal(
        replications[0].codes.arm[~trials.codes.scored], trials.codes.arm[~trials.codes.scored]
    )
    assert_array_equal(
        replicated["reward"].isna(), original["reward"].isna() | original["choice"].isna()
    )
    rows = pd.concat(
        [MODEL.beliefs(replication)[trials.codes.scored] for replication in replications]
    )
    assert_allclose(rows.groupby("choice")["reward"].mean(), [0, 0.3, 1], atol=0.04)
    residuals = (rows["choice"] == 2) - rows["probability_2"]
    bins = residuals.groupby(rows["probability_2"] // 0.34)
    assert (bins.mean().abs() < 3.5 * bins.sem()).all()


def test_simulate_trials_outcome_columns_give_scheduled_rewards():
    for replication in simulate_replications(hb.read_trials(POINTS), {"b": "B", "a": "a"}, 5):
        assert_array_equal(
            replication.frame["reward"],
            POINTS["a"].where(replication.frame["choice"] == "a", POINTS["b"]),
        )


def test_simulate_trials_full_feedback_repeats_observed_outcomes():
    task = hb.Task(2, 30, 2, hb.BetaRates(2, 2), hb.BetaRates(2, 2), full_feedback=True)
    frame = MODEL.simulate(task, 2, seed=1).frame.drop(columns="simulated")
    trials = hb.read_trials(
        frame.assign(**{name: -frame[name] for name in frame.filter(regex="^(seen_)?loss")})
    )
    (replication,) = simulate_replications(trials)
    assert (replication.codes.arm != trials.codes.arm).any()
    expected = sorted(np.column_stack(trials.codes.seen).tolist())
    assert sorted(np.column_stack(replication.codes.seen).tolist()) == expected
    assert hb.read_trials(replication.frame).fingerprint == replication.fingerprint


def test_simulate_trials_task_rates_follow_condition_and_trial():
    rates = {"late": hb.ScheduledRates([[0, 0], [1, 1]]), "always": hb.FixedRates([1, 1])}
    task = hb.Task(2, 2, 2, rates)
    trials = hb.RandomAgent().simulate(task, 2, seed=0)
    for schedule in (task, None):
        (replication,) = simulate_replications(trials, schedule)
        assert replication.frame["reward"].tolist() == [0, 1, 0, 1, 1, 1, 1, 1] * 2


RANDOM_DESIGN = choice_set_oracles.Design()
RANDOM_TABLE = choice_set_oracles.generate_table(0, RANDOM_DESIGN)


@pytest.fixture(scope="module")
def random_trials():
    return choice_set_oracles.read_table(RANDOM_TABLE, RANDOM_DESIGN)


@pytest.fixture(scope="module")
def planned():
    return planned_study.read_table(planned_study.build_table())


def test_simulate_random_design_matches_log_likelihood_and_plain_loop(random_trials):
    options = {"perseveration": 0.7, "side_bias": -0.4, "size_weight": 1.5, "lapse": 0.1}
    policy = hb.Softmax(perseveration=True, side_bias=True, lapse=True, covariates=["size"])
    model = hb.Model(hb.RL(), policy, **VALUES, **options)
    simulated = model.simulate(random_trials, schedule=[0.8, 0.5, 0.2], seed=0)
    codes, original = simulated.codes, random_trials.codes
    assert (codes.arm != original.arm).any()
    assert_array_equal(codes.arm[~original.free], original.arm[~original.free])
    assert_array_equal(np.bincount(codes.seen.row), np.bincount(original.seen.row))
    probability = simulated.frame["choice_probability"]
    assert_array_equal(probability.notna(), original.free)
    log_probability = np.log(probability).where(original.scored)
    assert_allclose(log_probability, model.log_likelihood(simulated))

    table = RANDOM_TABLE.assign(choice=simulated.frame["choice"])
    for position in range(3):
        offer = table[f"offer{position}"]
        table[f"win{position}"] = [
            np.nan
            if pd.isna(label)
            else row["reward" if label == row["choice"] else f"seen_reward_{label}"]
            for label, (_, row) in zip(offer, simulated.frame.iterrows(), strict=True)
        ]
    assert choice_set_oracles.read_table(table, RANDOM_DESIGN).fingerprint == simulated.fingerprint
    expected, _, _ = choice_set_oracles.run_plain_loop(
        table,
        RANDOM_DESIGN,
        lambda _: oracles.RL(**VALUES),
        lambda offers, *_: [VALUES["beta"] * offer.arm.get_value() for offer in offers],
        options,
    )
    assert_allclose(log_probability, expected)


def test_simulate_win_stay_lose_shift_matches_plain_loop(random_trials):
    frame = hb.WinStayLoseShift().simulate(random_trials, 8, schedule=[0.5] * 3, seed=0).frame
    previous_rows = {}
    for row in frame.sort_values("trial").dropna(subset="choice").itertuples():
        candidates = {row.offer0, row.offer1, row.offer2} & set(random_trials.arms)
        is_free = len(candidates) > 1 and not row.forced
        previous = previous_rows.get((row.subject, row.game, row.context))
        if previous and previous.choice in candidates and previous.reward == 1:
            candidates = {previous.choice}
        elif previous and previous.reward == 0:
            candidates -= {previous.choice}
        if is_free:
            assert row.choice in candidates
            assert row.choice_probability == pytest.approx(1 / len(candidates))
        previous_rows[row.subject, row.game, row.context] = row


def test_simulate_planned_design_cycles_subjects_and_pays_scheduled_rates(planned):
    simulated = hb.RandomAgent().simulate(planned, 200, schedule=RATES, seed=0)
    frame = simulated.frame
    assert simulated.subjects == tuple(range(1, 201))
    columns = ["age", "phase", "left", "right", "trial"]
    expected = planned.frame.query("subject == 'p1'")[columns]
    assert_array_equal(frame.query("subject == 5")[columns], expected)
    assert planned_study.read_table(frame).fingerprint == simulated.fingerprint
    assert_array_equal(frame["reward"].isna(), frame["phase"] == "transfer")
    assert_allclose(frame.groupby("choice")["reward"].mean(), list(RATES.values()), atol=0.04)
    assert_allclose((frame["choice"] == frame["left"]).mean(), 0.5, atol=0.02)
    assert_array_equal(simulated.codes.expected_outcomes[:, 0, 1], frame["right"].map(RATES))
    # The result has its own schedule, from which a further simulation draws new outcomes.
    repeated = hb.RandomAgent().simulate(simulated, seed=1)
    assert (repeated.codes.payoffs != simulated.codes.payoffs).any()
    assert_allclose(repeated.frame.groupby("choice")["reward"].mean(), [*RATES.values()], atol=0.04)


def test_simulate_counterfactual_feedback_alone_shows_the_unchosen_arm():
    table = pd.DataFrame({"subject": 1, "choice": ["a", "b"] * 10})
    table["a"] = np.where(table["choice"] == "a", np.nan, 1)
    table["b"] = np.where(table["choice"] == "b", np.nan, 0)
    trials = hb.read_trials(table, reward={"a": "a", "b": "b"}, reward_values={"": None})
    codes = hb.RandomAgent().simulate(trials, schedule=[1, 0], seed=0).codes
    assert (codes.arm != trials.codes.arm).any()
    assert_array_equal(codes.seen.arm, 1 - codes.arm)


def test_simulate_replaced_schedule_drops_payoff_columns():
    trials = hb.read_trials(POINTS, payoffs={"a": "a", "b": "b"})
    replayed = MODEL.simulate(trials, seed=0)
    assert replayed.payoff_columns == ("a", "b")
    assert_array_equal(replayed.codes.payoffs[:, 0], replayed.frame[["a", "b"]])
    replaced = MODEL.simulate(trials, schedule=hb.ArmMeans([50, 50], noise_sd=1), seed=0)
    assert not {"a", "b"} & {*replaced.frame, *replaced.payoff_columns}
    assert_allclose(replaced.frame["reward"], 50, atol=5)


def test_simulate_ragged_conditions_assign_values_by_subject_and_condition():
    cells = [(7, "pre", 1), (7, "post", 2), (7, "post", 3), (9, "post", 1)]
    table = pd.DataFrame(cells, columns=["subject", "condition", "game"])
    trials = hb.read_trials(table.merge(POINTS.drop(columns="subject"), how="cross"))
    options = {"schedule": {"a": "a", "b": "b"}, "seed": 0}
    frame = MODEL.simulate(trials, beta={"pre": [1, np.nan], "post": [2, 3]}, **options).frame
    assert frame["true_beta"][::4].tolist() == [1, 2, 2, 3]
    frame = MODEL.simulate(trials, 3, beta=[4, 5, 6], **options).frame
    assert frame["true_beta"][::4].tolist() == [4, 4, 4, 5, 6, 6, 6]


def test_simulate_prior_uses_formula_columns_and_scale_of_schedule(planned):
    model = hb.Model(hb.RL(), hb.Softmax(), epsilon="age", prior_mean="1", beta=1)
    frame = model.simulate(planned, schedule=hb.ArmMeans([990, 1010], noise_sd=5), seed=0).frame
    epsilon = frame.groupby("age")["true_epsilon"].first().to_numpy()
    steps = np.diff(np.log(epsilon / (1 - epsilon)))
    assert steps[0] != 0
    assert_allclose(steps[0], steps[1])
    assert_allclose(frame["true_prior_mean"], 1000, atol=100)


def test_simulate_many_labels_adds_no_column_for_each_label():
    labels = np.arange(120).reshape(60, 2).repeat(4, axis=0)
    table = pd.DataFrame({"subject": 1, "game": labels[:, 0], "left": labels[:, 0]})
    table = table.assign(right=labels[:, 1], choice=table["left"], reward=0)
    task = hb.Task(2, 4, 1, hb.FixedRates([0, 1]))
    frame = hb.RandomAgent().simulate(planned_study.read_table(table), schedule=task, seed=0).frame
    assert_array_equal(frame["reward"], frame["choice"] == frame["right"])
    assert len(frame.columns) < 12


def test_simulate_invalid_arguments_raise(planned):
    task = hb.Task.guo_yu()
    with pytest.raises(ValueError, match=r"OptimalAgent .* only an hb\.Task"):
        hb.OptimalAgent().simulate(planned, schedule=RATES)
    with pytest.raises(ValueError, match=r"is unknown in row 0.* Give schedule="):
        MODEL.simulate(task=planned)
    with pytest.raises(ValueError, match="rewards must be 0 or 1"):
        hb.Model.load("dbm").simulate(planned, schedule=hb.ArmMeans(RATES, noise_sd=1))
    with pytest.raises(ValueError, match="apply only to trials"):
        MODEL.simulate(task, 2, schedule=RATES)
    with pytest.raises(TypeError, match="n_subjects= is required"):
        MODEL.simulate(task)
