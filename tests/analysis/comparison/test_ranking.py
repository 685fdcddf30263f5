"""Model rankings, overall and by subject, and model frequencies."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierbandit as hb


@pytest.fixture
def fits(rl_fit, fbm_fit):
    return {"fbm": fbm_fit, "rl": rl_fit}


def test_compare_loo_equals_arviz_and_ranks_generating_model_first(fits, study):
    table = hb.compare(fits)
    rl_loo = az.loo(fits["rl"].idata, pointwise=True)
    fbm_loo = az.loo(fits["fbm"].idata, pointwise=True)
    assert list(table.index) == ["rl", "fbm"]
    assert_allclose(table["elpd"], [rl_loo.elpd, fbm_loo.elpd], atol=0.01)
    assert_allclose(table["p"], [rl_loo.p, fbm_loo.p], atol=0.01)
    max_pareto_k = [rl_loo.pareto_k.max(), fbm_loo.pareto_k.max()]
    assert_allclose(table["max_pareto_k"], max_pareto_k, atol=0.01)
    assert_allclose(table["per_trial_likelihood"], np.exp(table["elpd"] / len(study)))
    assert (table["unit"] == "game").all()

    subject_differences = (fbm_loo.elpd_i - rl_loo.elpd_i).to_numpy().reshape(5, -1).sum(1)
    assert_allclose(table["elpd_diff"], [0, subject_differences.sum()], atol=0.01)
    assert_allclose(table["dse"], [0, subject_differences.std(ddof=1) * np.sqrt(5)], atol=0.01)
    assert table["weight"]["rl"] > 0.8

    by_subject = hb.compare_subjects(fits)
    assert_allclose(by_subject["lead"], np.abs(subject_differences), atol=0.01)
    assert by_subject["best"].tolist() == np.where(subject_differences > 0, "fbm", "rl").tolist()


@pytest.mark.filterwarnings("ignore:Of 200 games, the penalty is above 0.4")
def test_compare_waic_is_close_to_loo(fits):
    assert_allclose(hb.compare(fits, "waic")["elpd"], hb.compare(fits, "loo")["elpd"], atol=0.5)


@pytest.mark.filterwarnings("ignore:Of 5 subjects")
@pytest.mark.extended
def test_model_frequencies_homogeneous_population_selects_generating_model(fits):
    table = hb.model_frequencies(fits, refits=0)
    # If all five subjects follow RL with probability 1, its frequency is Beta(6, 1).
    assert_allclose(table.loc["rl", ["frequency", "exceedance"]], [6 / 7, 1 - 0.5**6], atol=0.01)
    assert_allclose(table["omnibus_risk"], 0.5**5 / (0.5**5 + 1 / 6), atol=0.01)


@pytest.mark.parametrize(
    "modify_frame",
    [lambda frame: frame[:-1], lambda frame: frame.assign(forced=frame["trial"] == 1)],
    ids=["dropped_row", "forced_trials"],
)
def test_compare_different_trials_raises(rl_fit, study, modify_frame):
    other_fit = replace(rl_fit, trials=hb.read_trials(modify_frame(study.frame)))
    with pytest.raises(ValueError, match=r"different trials.* They differ in the (number|scored)"):
        hb.compare({"a": rl_fit, "b": other_fit})


@pytest.mark.filterwarnings("ignore:Of 200 games, Pareto k is too high")
def test_compare_unconverged_fit_warns_and_marks_table(rl_fit, short_fit):
    with pytest.warns(hb.ConvergenceWarning):
        table = hb.compare({"long": rl_fit, "short": short_fit}, refits=0)
    assert table["converged"].to_dict() == {"long": True, "short": False}
    assert "NOT CONVERGED" in str(table)


def test_compare_invalid_arguments_raises(fits):
    with pytest.raises(ValueError, match="'loo', 'waic' or 'kfold'"):
        hb.compare(fits, "aic")
    with pytest.raises(ValueError, match="'game', 'trial' or 'subject'"):
        hb.compare(fits, unit="person")
    with pytest.raises(TypeError, match="by name"):
        hb.compare(list(fits.values()))
