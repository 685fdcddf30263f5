"""Time gradients and a complete default fit at the size of Guo & Yu's study."""

from functools import partial

import stan
from fit_timing import SamplerRun, time_fits
from gradient_timing import build_gradient_call, build_timer, run_interleaved, time_plain_scan
from harness import (
    SEED,
    Settings,
    count_available_cores,
    format_table,
    pin_to_one_core,
    run_in_new_process,
)

import hierbandit as hb
from hierbandit.cli.demo import simulate_study


def run_gradient_benchmark(settings: Settings) -> list[str]:
    """Return the table of gradients."""
    stan.compile_program(settings.cmdstan_directory)
    with pin_to_one_core():
        return [format_gradient_table(*run_in_new_process(time_gradients, settings))]


def run_fit_benchmark(settings: Settings) -> list[str]:
    """Return the table of the fit."""
    stan_seconds = stan.time_paper_size_gradient(settings)
    trials = simulate_study(*settings.paper_size, SEED)
    (run,) = time_fits(
        build_model,
        trials,
        draws=50 if settings.quick else None,
        loo_units=("game", "subject", "trial"),
    )
    return [format_fit_table(run, stan_seconds)]


def build_model() -> hb.Model:
    """Return DBM with its default hierarchy."""
    return hb.Model.load("dbm")


def time_gradients(settings: Settings) -> tuple[dict[str, tuple[float, float]], float]:
    """Return each model's seconds in hierbandit and in a plain scan, and DBM's seconds in Stan."""
    trials = simulate_study(*settings.paper_size, SEED)
    model_names = ("dbm", "fbm", "rl")
    timers = [build_timer(*build_gradient_call(name, trials)) for name in model_names]
    stan_timer = partial(stan.time_paper_size_gradient, settings)
    stan_seconds, *model_seconds = run_interleaved(stan_timer, *timers)
    times = {
        name: (seconds, time_plain_scan(name, trials))
        for name, seconds in zip(model_names, model_seconds, strict=True)
    }
    return times, stan_seconds


def format_gradient_table(times: dict[str, tuple[float, float]], stan_seconds: float) -> str:
    """Return a table of the results of `time_gradients`."""
    title = "Value and gradient at the paper's size, simulated"
    return format_table(
        (title, "Time", "Stan's DBM / ours", "Plain scan / ours"),
        ("Stan, DBM", f"{stan_seconds * 1e3:.0f} ms", "", ""),
        *(
            (
                name.upper(),
                f"{seconds * 1e3:.1f} ms",
                f"{stan_seconds / seconds:.1f}",
                f"{plain_scan_seconds / seconds:.1f}",
            )
            for name, (seconds, plain_scan_seconds) in times.items()
        ),
    )


def format_fit_table(run: SamplerRun, stan_seconds: float) -> str:
    """Return a table of `run`, with the cost of an effective draw in Stan's gradients."""

    def format_cost(ess: float) -> str:
        seconds = run.core_seconds / ess
        return f"{seconds:.2f} core-seconds, or {seconds / stan_seconds:.2f} Stan gradients"

    return format_table(
        ("A default DBM fit at the paper's size, simulated", ""),
        (f"Wall time on {count_available_cores()} cores", f"{run.seconds:.0f} s"),
        ("Chains and draws", run.format_draw_count()),
        ("Verdict", run.convergence_status),
        ("Smallest bulk ESS", f"{run.ess_bulk:.0f}"),
        ("Smallest tail ESS", f"{run.ess_tail:.0f}"),
        ("One effective draw, bulk", format_cost(run.ess_bulk)),
        ("One effective draw, tail", format_cost(run.ess_tail)),
        (
            "Smallest bulk ESS per 1,000 gradients after warm-up",
            f"{1000 * run.ess_bulk / run.sampling_gradients:.0f}",
        ),
        ("Peak memory", f"{run.peak_gib:.1f} GiB"),
        *(
            (
                f"Then LOO by {unit}, without refits",
                f"{seconds:.0f} s, or {seconds / run.seconds:.2f} of the fit; peak {peak:.1f} GiB",
            )
            for unit, seconds, peak in run.loo_timings
        ),
    )
