"""Time the gradients of named models against a plain scan of the same rules."""

from gradient_timing import time_gradient, time_plain_scan
from harness import SEED, Settings, format_table, pin_to_one_core, run_in_new_process

import hierbandit as hb

RATES = hb.BetaRates(2, 2)
AMOUNTS = hb.NormalRewards(50, 10, 4, drift_sd=3, retention=0.98)
# For each kind of outcome: the models, a task of one long game, and a task of many short games.
MODELS_AND_TASKS = [
    (
        [
            "delta",
            "reversal_two_rates",
            "reversal_ewa",
            "fictitious_two_rates_bias",
            "dbm_perseveration",
        ],
        [hb.Task(2, 200, 1, RATES), hb.Task(4, 15, 40, RATES)],
    ),
    (
        ["gain_loss", "gain_loss_decay_lapse"],
        [hb.Task(2, 200, 1, RATES, RATES), hb.Task(4, 15, 40, RATES, RATES)],
    ),
    (
        ["kalman", "kalman_hybrid", "kalman_reverting"],
        [hb.Task(2, 200, 1, AMOUNTS), hb.Task(4, 15, 40, AMOUNTS)],
    ),
]


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of gradient timings by model and design."""
    with pin_to_one_core():
        rows = run_in_new_process(time_models, 3 if settings.quick else 100)
    header = ["Value and gradient, 100 simulated subjects"]
    for design in ("2 arms, one game of 200", "4 arms, 40 games of 15"):
        header += [design, "Plain scan / ours", "Fused scan / ours"]
    return [format_table(header, *rows)]


def time_models(n_subjects: int) -> list[list[str]]:
    """Return a table row for each model, timed on trials simulated from the delta rule."""
    rows = []
    for model_names, tasks in MODELS_AND_TASKS:
        studies = [
            hb.Model.load("delta").simulate(
                task, n_subjects, seed=SEED, epsilon=0.3, beta=0.15 if task.noise_sd else 4
            )
            for task in tasks
        ]
        for model_name in model_names:
            row = [f"`{model_name}`"]
            for trials in studies:
                seconds = time_gradient(model_name, trials)
                plain_ratio = time_plain_scan(model_name, trials) / seconds
                fused_ratio = time_plain_scan(model_name, trials, fused=True) / seconds
                row += [f"{seconds * 1e3:.2f} ms", f"{plain_ratio:.2f}", f"{fused_ratio:.2f}"]
            rows.append(row)
    return rows
