"""A small simulated study with groups, conditions, a covariate and correlated random effects.

The session fixture `clinical_fit` in conftest.py holds its fit. Its subject IDs and condition
labels contain characters that CSV, LaTeX, HTML and mathtext must escape.
"""

import warnings

import numpy as np
import pandas as pd

import hierbandit as hb

FITTED_SUBJECTS = ["=1+1", "a$b_c", "<script>x</script>", "007", "7", "é"]
EXCLUDED_SUBJECT = "gone"


def fit_clinical_study():
    """Return a fit of the delta rule that is too short to converge."""
    subject_ids = [*FITTED_SUBJECTS, EXCLUDED_SUBJECT]
    rates = {"$_^{": hb.BetaRates(4, 2), "@low & 5%": hb.BetaRates(2, 4)}
    base_model = hb.Model.load("delta")
    frame = base_model.simulate(hb.Task(2, 12, 4, rates), 7, seed=1, epsilon=0.3, beta=4).frame
    frame["subject"] = np.array(subject_ids)[frame["subject"] - 1]
    covariates = pd.DataFrame(
        {"id": subject_ids, "group": list("pcpcpcp"), "age": [20, 31, 45, 52, 38, 60, 25]}
    )
    trials = hb.read_trials(
        frame.rename(columns={"subject": "id"}), subject="id", subjects=covariates
    ).exclude(EXCLUDED_SUBJECT, "left early")
    model = base_model.replace(
        epsilon="group * condition + (1 | subject) + (1 | subject:condition)",
        beta="age + (1 | subject)",
        correlate="parameters",
    )
    with warnings.catch_warnings(action="ignore", category=hb.ConvergenceWarning):
        return model.fit(trials, chains=2, draws=60, seed=1, progressbar=False)


def get_population_draws(fit, name):
    """Return the draws of the population-level variable `name`, with shape (element, draw)."""
    return np.concatenate(fit.population_draws[name].to_numpy()).T
