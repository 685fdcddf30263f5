"""Patch fits and simulation studies to minimal sizes, so that the docs' code runs quickly."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pymc as pm

import hierbandit as hb


def patch_short_runs(set_attribute=setattr):
    """Install the patches with `set_attribute`, and ignore the warnings that short runs cause."""
    warnings.filterwarnings("ignore", category=hb.ConvergenceWarning)
    warnings.filterwarnings("ignore", r"Of \d+ \w+s, |\d+ replicates")
    original_fit = hb.Model.fit
    cached_fits = {}

    def fit_short(model, trials, **_):
        key = model.describe(trials), trials.fingerprint, trials.simulated, *trials.frame
        if key not in cached_fits:
            cached_fits[key] = original_fit(
                model, trials, chains=2, draws=50, seed=1, progressbar=False
            )
        return cached_fits[key]

    def call_with_overrides(function, overrides, *args, **kwargs):
        return function(*args, **kwargs | overrides)

    set_attribute(hb.Model, "fit", fit_short)
    set_attribute(pm, "sample", partial(pm.sample, draws=20, tune=20, chains=1, progressbar=False))
    # Replicates run in a thread, because worker processes would not have these patches.
    in_process = {"executor": ThreadPoolExecutor(1), "progressbar": False}
    overrides_by_functions = {
        ("compare", "compare_subjects", "model_frequencies"): {"refits": 0},
        ("recover_parameters", "recover_models"): {"replicates": 1, **in_process},
        ("power",): {"replicates": 1, "n_subjects": [6], "n_games": 4, **in_process},
        ("predictive_check", "prior_predictive_check"): {"draws": 10},
        ("compare_point_fits",): {"folds": 2},
    }
    for function_names, overrides in overrides_by_functions.items():
        for name in function_names:
            set_attribute(hb, name, partial(call_with_overrides, getattr(hb, name), overrides))
