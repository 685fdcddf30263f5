"""Time the tools of Guo & Yu's analysis: the optimal policy, the simulator and point fits."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import SEED, Settings, format_table, run_in_new_process
from scipy import optimize, special, stats

import hierbandit as hb
from hierbandit._utils.arrays import FloatArray
from hierbandit.cli.demo import simulate_study
from hierbandit.likelihood import Likelihood
from hierbandit.optimization.trust_region import POSITION_BOUND

# DBM's parameters are in the order prior_mean, prior_weight, gamma, b.
HAS_LOGIT_LINK = np.array([True, False, True, False])  # The others have the log link.
INITIAL_POSITION = np.array([0, 1.5, 0, 1.5])  # The first start of `fit_ml`, on the link scales.
WEIGHT_INDEX = 1


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of tools, and the table of maximum-likelihood fits."""
    tool_times = run_in_new_process(time_tools, *settings.paper_size)
    fit_ml_runs = run_in_new_process(time_fit_ml, *settings.paper_size)
    scipy_runs = run_in_new_process(time_scipy_fit, *settings.paper_size)
    header = ("DBM by maximum likelihood", "SciPy, cell by cell", "`fit_ml`", "SciPy / `fit_ml`")
    rows = [
        (label, f"{scipy_seconds:.1f} s", f"{seconds:.1f} s", f"{scipy_seconds / seconds:.1f}")
        for label, (scipy_seconds, _), (seconds, _) in zip(
            ("With compiling", "Again"), scipy_runs, fit_ml_runs, strict=True
        )
    ]
    _, scipy_log_likelihood = scipy_runs[-1]
    _, log_likelihood = fit_ml_runs[-1]
    rows.append(("Log-likelihood", f"{scipy_log_likelihood:,.2f}", f"{log_likelihood:,.2f}", ""))
    return [
        format_table(
            ("At the paper's size, simulated", "Time"),
            *((label, f"{seconds:.2f} s") for label, seconds in tool_times.items()),
        ),
        format_table(header, *rows),
    ]


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    """Return the seconds that `function` takes, and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def time_tools(n_subjects: int, n_games: int) -> dict[str, float]:
    """Time the optimal policy, the simulator and the statistics of behaviour."""
    times = {}
    label = "The optimal policy for 4 arms and 15 trials"
    times[label], _ = time_call(lambda: hb.optimal_policy(4, 15, 4, 2))
    for label in ("Simulating DBM, with compiling", "Simulating DBM again"):
        times[label], trials = time_call(lambda: simulate_study(n_subjects, n_games, SEED))
    task = hb.Task.guo_yu(n_games)
    times["`behaviour.earned`"], _ = time_call(lambda: hb.behaviour.earned(trials, task))
    return times


def time_fit_ml(n_subjects: int, n_games: int) -> list[tuple[float, float]]:
    """Return the seconds and the log-likelihood of a first and a second call of `fit_ml`."""
    trials = simulate_study(n_subjects, n_games, SEED)
    model = hb.Model.load("dbm")
    return [time_call(lambda: model.fit_ml(trials, starts=4).log_likelihood) for _ in range(2)]


def time_scipy_fit(n_subjects: int, n_games: int) -> list[tuple[float, float]]:
    """Like `time_fit_ml`, for L-BFGS-B on each cell inside Brent's search for prior_weight."""
    trials = simulate_study(n_subjects, n_games, SEED)
    agent = hb.Model.load("dbm").agent
    by_cell = trials.frame.groupby(["subject", "condition"], observed=True)
    cells = [hb.read_trials(rows, arms=trials.arms) for _, rows in by_cell]
    offsets = special.ndtri(stats.qmc.Halton(4, scramble=False).random(4)[1:])
    starts = np.vstack([INITIAL_POSITION, INITIAL_POSITION + 1.5 * offsets])
    first_start, *other_starts = np.delete(starts, WEIGHT_INDEX, axis=1)

    def maximize_likelihood() -> float:
        game_cell = np.zeros(n_games, dtype=np.int64)
        likelihoods = [Likelihood.from_trials(agent, cell, game_cell) for cell in cells]
        functions = [likelihood.value_and_gradient for likelihood in likelihoods]
        positions = [first_start] * len(cells)

        def compute_profile_loss(log_weight: float) -> float:
            results = [
                minimize_cell_loss(position, log_weight, function)
                for position, function in zip(positions, functions, strict=True)
            ]
            positions[:] = [result.x for result in results]  # Warm starts for the next call.
            return float(sum(result.fun for result in results))

        log_weight = optimize.minimize_scalar(
            compute_profile_loss, (1.5, 2), options={"xtol": 2e-3}
        ).x
        total_loss = 0.0
        for position, function in zip(positions, functions, strict=True):
            total_loss += min(
                minimize_cell_loss(start, log_weight, function).fun
                for start in (position, *other_starts)
            )
        return -total_loss

    return [time_call(maximize_likelihood) for _ in range(2)]


def minimize_cell_loss(
    start: FloatArray, log_weight: float, value_and_gradient: Callable[[FloatArray], Any]
) -> optimize.OptimizeResult:
    """Minimize one cell's negative log-likelihood on the link scales, at a fixed `log_weight`."""

    def compute_loss_and_gradient(position: FloatArray) -> tuple[float, FloatArray]:
        link_values = np.insert(position, WEIGHT_INDEX, log_weight)
        values = np.where(HAS_LOGIT_LINK, special.expit(link_values), np.exp(link_values))
        log_likelihood, gradient = map(np.asarray, value_and_gradient(values[:, None]))
        link_gradient = gradient[:, 0] * values * np.where(HAS_LOGIT_LINK, 1 - values, 1)
        return -log_likelihood[0], -np.delete(link_gradient, WEIGHT_INDEX)

    bounds = [(-POSITION_BOUND, POSITION_BOUND)] * len(start)
    return optimize.minimize(
        compute_loss_and_gradient, start, method="L-BFGS-B", jac=True, bounds=bounds
    )
