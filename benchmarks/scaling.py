"""Measure how the time of DBM's gradient scales with the size of the study."""

from gradient_timing import PARAMETER_VALUES, build_gradient_call, build_timer, run_interleaved
from harness import SEED, Settings, format_table, pin_to_one_core, run_in_new_process

import hierbandit as hb
from hierbandit.cli.demo import simulate_study


def run_benchmark(settings: Settings) -> list[str]:
    """Return the table of scaling factors."""
    with pin_to_one_core():
        factors = run_in_new_process(
            measure_scaling, *settings.paper_size, 2 if settings.quick else 200
        )
    rows = [(change, f"{factor:.1f}") for change, factor in factors.items()]
    return [
        format_table(
            ("DBM's gradient on simulated data with", "Takes longer by a factor of"), *rows
        )
    ]


def measure_scaling(n_subjects: int, n_games: int, n_trials: int) -> dict[str, float]:
    """Return the factor by which a tenfold increase of each size multiplies a gradient's time."""

    def simulate_single_games(game_length: int) -> hb.Trials:
        model = hb.Model.load("dbm")
        task = hb.Task(2, game_length, 1, hb.BetaRates(1, 1))
        values = {name: PARAMETER_VALUES[name] for name in model.agent.parameters}
        return model.simulate(task, 40, seed=SEED, **values)

    studies = [
        simulate_study(n_subjects, n_games, SEED),
        simulate_study(10 * n_subjects, n_games, SEED),
        simulate_study(n_subjects, 10 * n_games, SEED),
        simulate_single_games(n_trials),
        simulate_single_games(10 * n_trials),
    ]
    timers = [build_timer(*build_gradient_call("dbm", trials), repeats=10) for trials in studies]
    baseline, more_subjects, more_games, short_games, long_games = run_interleaved(*timers)
    return {
        "10 times the subjects": more_subjects / baseline,
        "10 times the games": more_games / baseline,
        f"games of {10 * n_trials:,} trials in place of {n_trials}": long_games / short_games,
    }
