"""Compare complete fits in hierbandit and Stan on a small study, and project Stan's cost."""

import stan
from fit_timing import SamplerRun, describe_agreement, time_fits
from harness import SEED, Settings, format_table

import hierbandit as hb
from hierbandit.cli.demo import simulate_study

SUBJECT_COUNT = 4
GAME_COUNT = 8
CHAINS = 2
TUNE = 250
DRAWS = 500
_TARGET_ESS = 400


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of fits, the projection, and the time of a second fit."""
    n_subjects, n_games = (2, 2) if settings.quick else (SUBJECT_COUNT, GAME_COUNT)
    tune, draws = (30, 50) if settings.quick else (TUNE, DRAWS)
    trials = simulate_study(n_subjects, n_games, SEED)
    second_trials = simulate_study(n_subjects, n_games, SEED + 1)
    program = stan.compile_program(settings.cmdstan_directory)
    stan_runs = {
        name: stan.time_fit(program, trials, centred=centred, chains=CHAINS, tune=tune, draws=draws)
        for name, centred in (("non-centred", False), ("centred", True))
    }
    first_run, second_run = time_fits(
        build_model, trials, second_trials, draws=draws if settings.quick else None
    )
    best_name = min(stan_runs, key=lambda name: compute_gradients_per_ess(stan_runs[name]))
    best_stan_run = stan_runs[best_name]
    runs = {f"Stan, {name}": run for name, run in stan_runs.items()}
    runs["hierbandit, default"] = first_run
    return [
        format_fit_table(f"DBM on {n_subjects} simulated subjects, {len(trials):,} choices", runs),
        f"The better Stan is the {best_name} one.\n{describe_agreement(first_run, best_stan_run)}",
        format_projection_table(best_stan_run, stan.time_paper_size_gradient(settings)),
        format_table(
            ("Two such simulated studies in one process", "Wall time", "Chains and draws"),
            ("The first fit", f"{first_run.seconds:.1f} s", first_run.format_draw_count()),
            (
                "The second, to other data",
                f"{second_run.seconds:.1f} s",
                second_run.format_draw_count(),
            ),
            ("Second / first", f"{second_run.seconds / first_run.seconds:.2f}", ""),
        ),
    ]


def build_model() -> hb.Model:
    """Return the model of dbm.stan, whose priors are hierbandit's defaults."""
    formula = "0 + condition + (1 | subject:condition)"
    return hb.Model.load("dbm", prior_mean=formula, gamma=formula, b=formula)


def compute_gradients_per_ess(run: SamplerRun) -> float:
    """Return the gradients for one effective draw, warm-up included."""
    assert run.total_gradients is not None
    return run.total_gradients / run.ess_bulk


def format_fit_table(title: str, runs: dict[str, SamplerRun]) -> str:
    """Return a table with a column for each of `runs`."""
    columns = [
        {
            "Chains and draws": run.format_draw_count(),
            "Smallest bulk ESS": f"{run.ess_bulk:.0f}",
            "Largest R-hat": f"{run.r_hat:.3f}",
            "Divergences": f"{run.divergences}",
            "Core-seconds": f"{run.core_seconds:.0f}",
            "Core-seconds per effective draw": f"{run.core_seconds / run.ess_bulk:.3f}",
            "Gradients per effective draw, warm-up included": (
                "not counted"
                if run.total_gradients is None
                else f"{compute_gradients_per_ess(run):,.0f}"
            ),
            "The same, after warm-up": f"{run.sampling_gradients / run.ess_bulk:,.0f}",
        }
        for run in runs.values()
    ]
    rows = [(label, *(column[label] for column in columns)) for label in columns[0]]
    return format_table((title, *runs), *rows)


def format_projection_table(run: SamplerRun, gradient_seconds: float) -> str:
    """Project a run of Stan's on the small study to the paper's size."""
    gradients = compute_gradients_per_ess(run)
    seconds = gradients * gradient_seconds
    return format_table(
        ("The better Stan at the paper's size: a projection, not a run", ""),
        ("Gradients per effective draw, measured on the small study", f"{gradients:,.0f}"),
        ("One gradient, measured at the paper's size", f"{gradient_seconds * 1e3:.0f} ms"),
        ("One effective draw, projected", f"{seconds:.0f} core-seconds"),
        (f"An ESS of {_TARGET_ESS}, projected", f"{_TARGET_ESS * seconds / 3600:.1f} core-hours"),
    )
