"""Time the first call, including compilation, of each operation before and after a fit."""

import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from harness import SEED, Settings, count_available_cores, format_table, run_in_new_process
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import hierbandit as hb
from hierbandit.cli.demo import simulate_study
from hierbandit.likelihood import Likelihood

type LabelledCalls = Iterator[tuple[str, Callable[[], object]]]

PARAMETER_VALUES = {"prior_mean": 0.3, "prior_weight": 6, "gamma": 0.7, "b": 6}
FIT_LABEL = "`model.fit`, default DBM"


def run_benchmark(settings: Settings) -> list[str]:
    """Return a table of calls by size of study, and one of commands."""
    n_subjects, n_games = settings.paper_size
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        large_times = run_in_new_process(time_calls, directory, 10 * n_subjects, n_games, False)
        paper_times = run_in_new_process(time_calls, directory, n_subjects, n_games, True)
        small_times = run_in_new_process(time_calls, directory, 9, 12, True)
        commands = time_commands(directory)
    header = (
        f"Seconds on {count_available_cores()} cores, simulated",
        "6,480 choices",
        "The paper's size",
        "Share of its fit",
        "Ten times that size",
    )
    rows = (
        (
            label,
            f"{small_times[label]:.2f}",
            f"{paper_times[label]:.2f}",
            f"{paper_times[label] / paper_times[FIT_LABEL]:.3f}",
            f"{large_times[label]:.1f}" if label in large_times else "",
        )
        for label in paper_times
    )
    return [
        format_table(header, *rows),
        format_table(("In a new process, on the 6,480 choices", "Seconds"), *commands),
    ]


def time_calls(directory: Path, n_subjects: int, n_games: int, with_fit: bool) -> dict[str, float]:
    """Time each call once."""
    plt.switch_backend("agg")
    warnings.filterwarnings("ignore", "Of ")
    times = {}
    for label, call in generate_calls(directory, n_subjects, n_games, with_fit):
        start_time = time.perf_counter()
        call()
        times[label] = time.perf_counter() - start_time
    return times


def generate_calls(directory: Path, n_subjects: int, n_games: int, with_fit: bool) -> LabelledCalls:
    """Yield the calls that need only trials and then, if `with_fit`, those that need a fit."""
    model = hb.Model.load("dbm")
    task = hb.Task.guo_yu(n_games)
    yield (
        "`model.simulate`",
        lambda: model.simulate(task, n_subjects, seed=SEED, **PARAMETER_VALUES),
    )
    trials = simulate_study(n_subjects, n_games, SEED)
    columns = ["subject", "condition", "game", "trial", "choice", "reward", "simulated"]
    trials.frame[columns].to_csv(directory / "trials.csv", index=False)
    yield "`read_trials`, from CSV", lambda: hb.read_trials(directory / "trials.csv")
    yield (
        "Indexing for DBM",
        lambda: Likelihood.from_trials(model.agent, trials, model.hierarchy(trials).game_cell),
    )
    yield (
        "`trials.quality`, `exclude`, `join`",
        lambda: trials.exclude(1, "test").join(trials.quality().reset_index()),
    )
    behaviour = hb.behaviour
    statistics = (
        behaviour.earned,
        behaviour.learning_curve,
        behaviour.stay_rates,
        behaviour.shift_after_wins,
    )
    yield "All of `hb.behaviour`", lambda: [statistic(trials) for statistic in statistics]
    yield "`model.log_likelihood`", lambda: model.log_likelihood(trials, **PARAMETER_VALUES)
    yield "`model.beliefs`", lambda: model.beliefs(trials, **PARAMETER_VALUES)
    yield "`model.fit_ml`", lambda: model.fit_ml(trials)
    if with_fit:
        fits: list[hb.Fit] = []
        yield FIT_LABEL, lambda: fits.append(model.fit(trials, seed=SEED, progressbar=False))
        yield from generate_fit_calls(fits[0], task, directory)


def generate_fit_calls(fit: hb.Fit, task: hb.Task, directory: Path) -> LabelledCalls:
    """Yield the calls that need a fit."""
    tables: dict[str, pd.DataFrame] = {}

    def save_as_pdf(*drawings: Axes | Figure) -> None:
        for drawing in drawings:
            hb.plot.save(drawing, io.BytesIO(), format="pdf")
        plt.close("all")

    yield (
        "`summary`, `coefficients`, `subjects`",
        lambda: (fit.summary(), fit.coefficients(), fit.subjects()),
    )
    yield "`summary(of='mean')`", lambda: fit.summary(of="mean")
    yield (
        "`contrasts`, `reliability`, `pessimism`",
        lambda: tables.update(
            contrasts=hb.contrasts(fit, "condition"),
            reliability=hb.reliability(fit),
            pessimism=hb.pessimism(fit, task),
        ),
    )
    yield "`fit.beliefs`", lambda: tables.update(beliefs=fit.beliefs())
    yield "`fit.regressors`", fit.regressors
    yield "`calibration`", lambda: tables.update(calibration=hb.calibration(fit))
    yield "`predictive_check`", lambda: tables.update(predictive=hb.predictive_check(fit))
    yield "`contraction`", lambda: hb.contraction(fit)
    yield "`prior_sensitivity`", lambda: hb.prior_sensitivity(fit)
    yield "`plot.posteriors`, to PDF", lambda: save_as_pdf(hb.plot.posteriors(fit))
    yield (
        "Five other figures, to PDF",
        lambda: save_as_pdf(
            *(
                getattr(hb.plot, name)(table)
                for name, table in tables.items()
                if name != "reliability"
            )
        ),
    )
    yield "`fit.save`", lambda: fit.save(directory / "fit.nc")
    yield "`hb.load`", lambda: hb.load(directory / "fit.nc")
    yield "`fit.report`", lambda: fit.report(directory / "fit.html")
    yield "`fit.idata`, with every game's terms", lambda: fit.idata
    yield (
        "`compare`, by LOO without refits",
        lambda: hb.compare({"dbm": fit}, refits=0, progressbar=False),
    )


def time_commands(directory: Path) -> list[tuple[str, str]]:
    """Time each command on the files that the last measurement left."""
    program = Path(sys.executable).with_name("hierbandit")
    rows = []
    for line in (
        "--help",
        "models",
        "simulate -m dbm -o new.csv",
        "fit trials.csv -m dbm --seed 1 -o new.nc",
        "compare new.nc --refits 0",
        "report new.nc -o new.html",
    ):
        start_time = time.perf_counter()
        subprocess.run([program, *line.split()], cwd=directory, check=True, capture_output=True)
        rows.append((f"`hierbandit {line}`", f"{time.perf_counter() - start_time:.2f}"))
    return rows
