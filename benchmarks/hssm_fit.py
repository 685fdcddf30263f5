"""Fit RL with a softmax in HSSM, and save the draws. It runs in HSSM's own environment."""

import argparse
import os
import time
from pathlib import Path

import bambi as bmb
import hssm
import numpy as np
import pandas as pd
from scipy.special import expit

# By HSSM's parameter: hierbandit's name, the link, the inverse link and the intercept's prior.
PARAMETERS = {
    "rl_alpha": ("epsilon", "logit", expit, {"mu": 0.0, "sigma": 1.5}),
    "beta": ("beta", "log", np.exp, {"mu": 1.5, "sigma": 1.0}),
}


def build_model(frame: pd.DataFrame, centred: bool) -> hssm.RLSSM:
    """Return HSSM's two-armed preset with hierbandit's default hierarchy and priors."""
    sd_prior = bmb.Prior("HalfNormal", sigma=1.0)
    include = [
        {
            "name": name,
            "formula": f"{name} ~ 1 + (1 | participant_id)",
            "link": link,
            "prior": {
                "Intercept": bmb.Prior("Normal", **intercept_prior),
                "1|participant_id": bmb.Prior("Normal", mu=0.0, sigma=sd_prior),
            },
        }
        for name, (_, link, _, intercept_prior) in PARAMETERS.items()
    ]
    config = hssm.rl.RLSSMConfig.from_ssms_model("2AB_RW_InvTempSoftmax")
    # The preset's upper bound of 10 would truncate the posterior, and NUTS would diverge at it.
    config.bounds["beta"] = (0.0, np.inf)
    return hssm.RLSSM(
        frame, model_config=config, include=include, p_outlier=0, noncentered=not centred
    )


def main() -> None:
    """Time a fit from the data frame to the pointwise log-likelihood."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=Path, help="a CSV of participant_id, response and feedback")
    parser.add_argument("output", type=Path, help="the .npz file to write")
    parser.add_argument("--centred", action="store_true")
    for name in ("chains", "tune", "draws", "seed"):
        parser.add_argument(f"--{name}", type=int, required=True)
    options = parser.parse_args()
    hssm.set_floatX("float64")
    frame = pd.read_csv(options.trials)

    start_time = time.perf_counter()
    trace = build_model(frame, options.centred).sample(
        sampler="nutpie",
        backend="jax",
        chains=options.chains,
        cores=len(os.sched_getaffinity(0)),
        tune=options.tune,
        draws=options.draws,
        random_seed=options.seed,
        progressbar=False,
    )
    seconds = time.perf_counter() - start_time

    posterior = trace["posterior"]
    sample_stats = trace["sample_stats"]
    population_draws = []
    cell_draws = {}
    for name, (hierbandit_name, _, inverse_link, _) in PARAMETERS.items():
        intercept = posterior[f"{name}_Intercept"].to_numpy()
        population_draws += [intercept, posterior[f"{name}_1|participant_id_sigma"].to_numpy()]
        random_effects = posterior[f"{name}_1|participant_id"].to_numpy()
        cell_draws[hierbandit_name] = inverse_link(intercept[..., None] + random_effects)
    np.savez(
        options.output,
        version=hssm.__version__,
        seconds=seconds,
        divergences=int(sample_stats["diverging"].sum()),
        gradients=int(sample_stats["n_steps"].sum()),
        population=np.dstack(population_draws),
        **cell_draws,
    )


if __name__ == "__main__":
    main()
