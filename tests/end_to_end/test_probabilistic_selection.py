"""Eight subjects of Turi et al. (2017), from fit to recovery. These tests need ``--real-data``."""

import pandas as pd
import pytest
from choice_set_studies import TURI_RATES, read_turi2017

import hierbandit as hb

pytestmark = pytest.mark.slow
SUBJECT_COUNT = 8


def compute_transfer_rates(trials):
    """Return how often A is chosen, and B avoided, against the stimuli of the other pairs."""
    rows = trials.frame.query("phase == 'transfer'").dropna(subset="choice")
    has_a, has_b = ((rows[["symb1", "symb2"]] == arm).any(axis=1) for arm in "AB")
    choose_a = rows.loc[has_a & ~has_b, "choice"] == "A"
    avoid_b = rows.loc[has_b & ~has_a, "choice"] != "B"
    return pd.Series({"choose_A": choose_a.mean(), "avoid_B": avoid_b.mean()})


# One game stays unreliable under each model, with the default budget of refits.
@pytest.mark.filterwarnings("ignore:Of 24 games")
def test_fit_rl_and_dbm_converge_and_predict_transfer(real_data_directory):
    trials = read_turi2017(real_data_directory, SUBJECT_COUNT)
    fits = {}
    for name in ("rl", "dbm"):
        fit = hb.Model.load(name).fit(trials, seed=1, progressbar=False)
        check = hb.predictive_check(fit, compute_transfer_rates, schedule=TURI_RATES)
        print(f"{name}: {fit.draws.stats.attrs['sampling_time']:.0f} s. {fit.diagnostics}")
        print(fit.summary().to_string(), check.to_string(), sep="\n")
        assert fit.converged
        # Values carry into the transfer phase, so both rates exceed chance.
        assert (check["lower"] > 0.5).all()
        fits[name] = fit
    comparison = hb.compare(fits, progressbar=False)
    print(comparison)
    assert (comparison["per_trial_likelihood"] > 0.6).all()


def test_recover_parameters_recorded_design_covers_the_truth(real_data_directory):
    trials = read_turi2017(real_data_directory, SUBJECT_COUNT)
    truth = {
        "prior_mean": hb.Population(0.4, 0.5),
        "epsilon": hb.Population(0.1, 0.8),
        "b": hb.Population(2, 0.4),
    }
    recovery = hb.recover_parameters(
        hb.Model.load("rl"), trials, schedule=TURI_RATES, truth=truth, replicates=4
    )
    summary = recovery.summary()
    print(summary.to_string())
    assert (recovery.replicates["status"] == "converged").all()
    assert (summary.loc[["epsilon", "b"], "correlation"] > 0.8).all()
    assert summary["coverage"].mean() > 0.85
