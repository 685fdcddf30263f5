"""Time complete hierbandit fits, and summarize any sampler's run in one form."""

import resource
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from harness import SEED, run_in_new_process

import hierbandit as hb
from hierbandit._utils.arrays import FloatArray
from hierbandit.results.pointwise import Unit


class LooTiming(NamedTuple):
    """The duration of LOO by ``unit``, and the process's peak memory when it ended."""

    unit: Unit
    seconds: float
    peak_gib: float


class SamplerRun(NamedTuple):
    """A sampler's run. ESS and R-hat are the worst over population-level and cell parameters.

    ``cell_draws`` holds each parameter's draws by chain, draw and cell, on the natural scale.
    ``sampling_gradients`` excludes warm-up. ``total_gradients`` includes it, and is None if the
    sampler does not count them.
    """

    seconds: float
    core_seconds: float
    ess_bulk: float
    ess_tail: float
    r_hat: float
    divergences: int
    sampling_gradients: int
    total_gradients: int | None
    cell_draws: dict[str, FloatArray]
    convergence_status: str = ""
    peak_gib: float | None = None
    loo_timings: tuple[LooTiming, ...] = ()

    def format_draw_count(self) -> str:
        """Return the numbers of chains and of draws per chain, such as "4 of 1,000"."""
        chains, draws, _ = next(iter(self.cell_draws.values())).shape
        return f"{chains} of {draws:,}"


def time_fits(
    build_model: Callable[[], hb.Model],
    *studies: hb.Trials,
    draws: int | None = None,
    loo_units: tuple[Unit, ...] = (),
) -> list[SamplerRun]:
    """Fit `studies` in sequence in one new process, timing each from a plain DataFrame."""
    columns = ("subject", "condition", "game", "trial", "choice", "reward")
    frames = [trials.frame.filter(columns) for trials in studies]
    return run_in_new_process(_time_fits_in_sequence, build_model, frames, draws, loo_units)


def _time_fits_in_sequence(
    build_model: Callable[[], hb.Model],
    frames: list[pd.DataFrame],
    draws: int | None,
    loo_units: tuple[Unit, ...],
) -> list[SamplerRun]:
    return [_time_fit(build_model, frame, draws, loo_units) for frame in frames]


def _time_fit(
    build_model: Callable[[], hb.Model],
    frame: pd.DataFrame,
    draws: int | None,
    loo_units: tuple[Unit, ...],
) -> SamplerRun:
    start_time = time.perf_counter()
    fit = build_model().fit(hb.read_trials(frame), seed=SEED, draws=draws, progressbar=False)
    idata = fit.idata
    seconds = time.perf_counter() - start_time
    sample_stats = idata["sample_stats"]
    diagnostics = fit.diagnostics.table
    return SamplerRun(
        seconds=seconds,
        core_seconds=seconds * fit.options.core_count,
        ess_bulk=diagnostics["ess_bulk"].min(skipna=False),
        ess_tail=diagnostics["ess_tail"].min(skipna=False),
        r_hat=diagnostics["r_hat"].max(skipna=False),
        divergences=fit.diagnostics.divergences,
        sampling_gradients=int(sample_stats["n_steps"].sum()),
        total_gradients=sample_stats.attrs.get("gradient_evaluations"),
        cell_draws={
            str(name): variable.to_numpy() for name, variable in idata["posterior_subjects"].items()
        },
        convergence_status=" ".join(str(fit.diagnostics).split()),
        peak_gib=_get_peak_gib(),
        loo_timings=tuple(_time_loo(fit, unit) for unit in loo_units),
    )


def _time_loo(fit: hb.Fit, unit: Unit) -> LooTiming:
    start_time = time.perf_counter()
    hb.elpd(fit, unit=unit, refits=0, progressbar=False)
    return LooTiming(unit, time.perf_counter() - start_time, _get_peak_gib())


def _get_peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def compute_worst_diagnostics(
    population_draws: FloatArray, cell_draws: dict[str, FloatArray]
) -> tuple[float, float, float]:
    """Return the minimum bulk ESS, minimum tail ESS and maximum R-hat, as hierbandit does."""
    draws = np.moveaxis(np.dstack([population_draws, *cell_draws.values()]), -1, 0)
    return (
        float(array_stats.ess(draws, method="bulk").min()),
        float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min()),
        float(array_stats.rhat(draws).max()),
    )


def describe_agreement(run: SamplerRun, baseline: SamplerRun) -> str:
    """Describe the distance between two posteriors, since only equal ones compare in speed."""
    standardized_differences = []
    for name, baseline_draws in baseline.cell_draws.items():
        draws = run.cell_draws[name]
        difference = np.median(draws, axis=(0, 1)) - np.median(baseline_draws, axis=(0, 1))
        standardized_differences.append(np.abs(difference) / draws.std(axis=(0, 1)))
    return (
        "The two fits' posterior medians for subjects differ by at most "
        f"{np.max(standardized_differences):.2f} posterior standard deviations."
    )
