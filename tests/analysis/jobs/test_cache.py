"""The keys and the file format of cached job results."""

from pathlib import Path

import numpy as np
import planned_study

import hierbandit as hb
from hierbandit.analysis.jobs.cache import compute_cache_key, load_result
from hierbandit.analysis.planning.studies import Study, prepare_design

MODEL = hb.Model.load("rl", prior_mean=0.4, b=4)


def compute_study_key(**overrides):
    settings = {
        "model": MODEL,
        "task": hb.Task(2, 15, 20, hb.BetaRates(2, 2)),
        "subject_count": 5,
        "truth": {},
        "sampler": {},
        "seed": (0, 0),
    }
    return compute_cache_key(Study(**settings | overrides))


def test_compute_cache_key_any_changed_setting_changes_key():
    schedule = np.full((15, 2), 0.5)
    priors = {"epsilon": {"sd": "HalfNormal(2)"}}
    keys = [
        compute_study_key(),
        compute_study_key(model=hb.Model.load("rl", prior_mean=0.4, b=4.0001)),
        compute_study_key(model=hb.Model.load("rl", prior_mean=0.4, b=4, priors=priors)),
        compute_study_key(model=MODEL.with_formula("epsilon", "1")),
        compute_study_key(task=hb.Task(2, 15, 20, hb.ScheduledRates(schedule))),
        compute_study_key(task=hb.Task(2, 15, 20, hb.ScheduledRates(schedule + 1e-9))),
        compute_study_key(subject_count=6),
        compute_study_key(truth={"epsilon": 0.3}),
        compute_study_key(truth={"epsilon": hb.Population(0.3, 1)}),
        compute_study_key(truth={"epsilon": hb.Population(0.3, 1, 1)}),
        compute_study_key(sampler={"draws": 100}),
        compute_study_key(seed=(0, 1)),
    ]
    assert len(set(keys)) == len(keys)


def test_compute_cache_key_design_covers_columns_payoffs_and_schedule():
    table = planned_study.build_table(repeat_count=1).assign(pay_left=0, pay_right=1)

    def compute_design_key(table, schedule=None):
        trials = planned_study.read_table(table, payoffs=["pay_left", "pay_right"])
        design, _ = prepare_design([], trials, None, schedule, None, ())
        return compute_study_key(task=design)

    keys = [
        compute_design_key(table),
        compute_design_key(table.assign(age=table["age"] + 1)),
        compute_design_key(table.assign(age=table["age"].astype("category"))),
        compute_design_key(table.assign(pay_right=0)),
        compute_design_key(table, [0.5, 0.5]),
        compute_design_key(table, [0.5, 0.6]),
        compute_design_key(table, hb.ArmMeans([0.5, 0.6], noise_sd=1)),
        compute_design_key(table, hb.ArmMeans([0.5, 0.6], noise_sd=2)),
        compute_design_key(table, hb.Task(4, 1, 1, hb.BetaRates(1, 1))),
        compute_design_key(table, hb.Task(4, 1, 1, hb.BetaRates(1, 2))),
    ]
    assert len(set(keys)) == len(keys)
    assert compute_design_key(table) == keys[0]
    assert compute_design_key(table, hb.Task(4, 1, 1, hb.BetaRates(1, 2))) == keys[-1]


def test_compute_cache_key_equal_models_give_equal_keys():
    assert compute_study_key() == compute_study_key(model=hb.Model.load("rl", prior_mean=0.4, b=4))


def test_compute_cache_key_refit_depends_on_data_but_not_row_order(study):
    def compute_refit_key(frame):
        trials = hb.read_trials(frame)
        model = MODEL.with_formula("epsilon", "age + (1 | subject)")
        return compute_cache_key([model.agent, model.hierarchy(trials), trials])

    frame = study.frame.assign(age=study.frame["subject"].astype(int))
    key = compute_refit_key(frame)
    assert compute_refit_key(frame[::-1]) == key
    assert compute_refit_key(frame.assign(age=frame["age"] ** 2)) != key
    assert compute_refit_key(frame.assign(reward=1 - frame["reward"])) != key


def test_load_result_format_1_returns_stored_result():
    result = load_result(Path(__file__).with_name("replicate_format_1.json"))
    assert result == {"p_above": 0.25, "converged": True}
