"""Compare hierbandit with HSSM on RL with a softmax, timed from the DataFrame to the draws."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from fit_timing import SamplerRun, compute_worst_diagnostics, describe_agreement, time_fits
from harness import SEED, Settings, count_available_cores, format_table
from scipy.special import expit, logit

import hierbandit as hb

SUBJECT_COUNT = 50
TRIAL_COUNT = 300
CHAINS = 4
TUNE = 400
DRAWS = 1000


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of effective draws per second, and the agreement of the posteriors."""
    n_subjects, n_trials = (4, 20) if settings.quick else (SUBJECT_COUNT, TRIAL_COUNT)
    tune, draws = (50, 50) if settings.quick else (TUNE, DRAWS)
    trials = simulate_trials(n_subjects, n_trials)
    hssm_runs = {}
    for name, centred in (("non-centred", False), ("centred", True)):
        version, run = fit_hssm(
            settings.hssm_python, trials, centred=centred, tune=tune, draws=draws
        )
        hssm_runs[f"HSSM {version}, {name}"] = run
    (default_run,) = time_fits(build_model, trials, draws=draws if settings.quick else None)
    (matched_run,) = time_fits(build_model, trials, draws=draws)
    best_hssm_run = max(hssm_runs.values(), key=compute_ess_per_second)
    runs = hssm_runs | {
        "hierbandit, default": default_run,
        "hierbandit, as many draws as HSSM": matched_run,
    }
    header = (
        f"RL with softmax on {n_subjects} simulated subjects, {len(trials):,} choices",
        "Chains and draws",
        f"Wall time on {count_available_cores()} cores",
        "Smallest bulk ESS",
        "Largest R-hat",
        "Divergences",
        "Effective draws per second",
        "Ratio to the better HSSM",
    )
    rows = [
        (
            name,
            run.format_draw_count(),
            f"{run.seconds:.0f} s",
            f"{run.ess_bulk:.0f}",
            f"{run.r_hat:.3f}",
            f"{run.divergences}",
            f"{compute_ess_per_second(run):.1f}",
            f"{compute_ess_per_second(run) / compute_ess_per_second(best_hssm_run):.1f}",
        )
        for name, run in runs.items()
    ]
    return [format_table(header, *rows), describe_agreement(matched_run, best_hssm_run)]


def compute_ess_per_second(run: SamplerRun) -> float:
    """Return the effective draws per second."""
    return run.ess_bulk / run.seconds


def build_model() -> hb.Model:
    """Return the model of HSSM's preset, in which every value starts at one half."""
    return hb.Model(hb.RL(), hb.Softmax(), prior_mean=0.5)


def simulate_trials(n_subjects: int, n_trials: int) -> hb.Trials:
    """Simulate the task of HSSM's preset: one game, with reward rates of 0.7 and 0.3."""
    rng = np.random.default_rng(SEED)
    return build_model().simulate(
        hb.Task(2, n_trials, 1, hb.FixedRates([0.7, 0.3])),
        n_subjects,
        seed=int(rng.integers(2**31)),
        epsilon=expit(rng.normal(logit(0.3), 0.7, n_subjects)),
        beta=np.exp(rng.normal(np.log(4), 0.3, n_subjects)),
    )


def build_hssm_frame(trials: hb.Trials) -> pd.DataFrame:
    """Return the trials in HSSM's columns."""
    subject = pd.factorize(trials.frame["subject"])[0]
    return pd.DataFrame(
        {"participant_id": subject, "response": trials.codes.arm, "feedback": trials.codes.reward}
    )


def fit_hssm(
    python: str, trials: hb.Trials, *, centred: bool, tune: int, draws: int
) -> tuple[str, SamplerRun]:
    """Run hssm_fit.py with the executable `python`, and return HSSM's version and its run."""
    script = Path(__file__).with_name("hssm_fit.py")
    options = f"--chains {CHAINS} --tune {tune} --draws {draws} --seed {SEED}".split()
    if centred:
        options.append("--centred")
    with tempfile.TemporaryDirectory() as directory:
        trials_path = Path(directory, "trials.csv")
        output_path = Path(directory, "fit.npz")
        build_hssm_frame(trials).to_csv(trials_path, index=False)
        command = [python, str(script), str(trials_path), str(output_path), *options]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"HSSM failed:\n{process.stderr}")
        with np.load(output_path) as file:
            saved = dict(file)
    seconds = float(saved["seconds"])
    cell_draws = {name: saved[name] for name in ("epsilon", "beta")}
    return str(saved["version"]), SamplerRun(
        seconds,
        seconds * count_available_cores(),
        *compute_worst_diagnostics(saved["population"], cell_draws),
        divergences=int(saved["divergences"]),
        sampling_gradients=int(saved["gradients"]),
        total_gradients=None,
        cell_draws=cell_draws,
    )
