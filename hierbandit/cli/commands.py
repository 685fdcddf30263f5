"""The subcommands. Each takes the parsed options and returns the exit status."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import hierbandit as hb
from hierbandit._utils.files import check_destination
from hierbandit._utils.table_formats import flatten_table, write_csv
from hierbandit.cli.arguments import ExitStatus
from hierbandit.cli.keyword_arguments import build_reader_arguments, parse_parameter_settings
from hierbandit.cli.output import check_output, write_output

_SAMPLING_OPTIONS = ("chains", "draws", "tune", "target_accept", "cores", "seed")
_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def run_fit(options: Namespace) -> ExitStatus:
    """Read trials, fit a model and save the fit."""
    check_output(options, options.data)
    trials = hb.read_trials(options.data, **build_reader_arguments(options))
    for subject, reason in options.exclude:
        trials = trials.exclude([subject], reason)
    correlate = {"correlate": options.correlate} if options.correlate else {}
    model = hb.Model.load(options.model, **parse_parameter_settings(options), **correlate)
    print(trials, model.describe(trials), sep="\n\n", end="\n\n", flush=True)
    fit = model.fit(trials, **{name: getattr(options, name) for name in _SAMPLING_OPTIONS})
    try:
        print(fit.summary().round(3).to_string(), fit.diagnostics, sep="\n", flush=True)
    finally:  # Standard output can be a closed pipe, or a file on a full disk.
        write_output(options, fit.save)
    return _get_exit_status(fit.converged)


def run_compare(options: Namespace) -> ExitStatus:
    """Print the comparison of saved fits, and write it as CSV if ``--output`` is given."""
    check_output(options, options.fits)
    comparison = _compare_saved_fits(options)
    try:
        print(comparison, flush=True)
    finally:
        if options.output:
            write_output(options, partial(write_csv, table=flatten_table(comparison, "model")))
    return _get_exit_status(bool(comparison["converged"].all()))


def run_report(options: Namespace) -> ExitStatus:
    """Write the report of one saved fit, or of the comparison of several."""
    check_output(options, options.fits)
    if len(options.fits) > 1:
        comparison = _compare_saved_fits(options)
        report = comparison.report()
        converged = bool(comparison["converged"].all())
    else:
        fit = hb.load(options.fits[0])
        report = fit.report(schedule=dict(options.schedule) or None)
        converged = fit.converged
    write_output(options, report.save)
    return _get_exit_status(converged)


def run_simulate(options: Namespace) -> ExitStatus:
    """Simulate trials and write them as CSV."""
    check_output(options, [])
    task = _build_task(options)
    model = hb.Model.load(options.model, **parse_parameter_settings(options))
    trials = model.simulate(task, options.subjects, seed=options.seed)
    print(trials)
    write_output(options, partial(write_csv, table=trials.frame))
    return ExitStatus.SUCCESS


def run_models(options: Namespace) -> ExitStatus:
    """List the named models, or print the model ``options.name``."""
    if options.name:
        print(hb.Model.load(options.name))
        return ExitStatus.SUCCESS
    for name, (summary, aliases) in hb.named_models().iterrows():
        print(f"{name:<27}{summary}")
        if aliases:
            print(f"{'':<27}hBayesDM: {aliases}")
    return ExitStatus.SUCCESS


def run_demo(options: Namespace) -> ExitStatus:
    """Check the path of the demo's figure, and run the demo."""
    figure_path = options.figure or _find_default_figure_path()
    if figure_path.exists() or figure_path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise ValueError(f"{figure_path} must be a new {', '.join(_FIGURE_SUFFIXES)} file.")
    check_destination(figure_path)
    # Imported here so that the other commands do not import Matplotlib.
    from hierbandit.cli.demo import fit_demo_models

    converged = fit_demo_models(figure_path, options.subjects, options.games, options.seed)
    return _get_exit_status(converged)


COMMANDS: dict[str, Callable[[Namespace], ExitStatus]] = {
    "fit": run_fit,
    "compare": run_compare,
    "report": run_report,
    "simulate": run_simulate,
    "models": run_models,
    "demo": run_demo,
}


def _get_exit_status(converged: bool) -> ExitStatus:
    return ExitStatus.SUCCESS if converged else ExitStatus.NOT_CONVERGED


def _build_task(options: Namespace) -> "hb.Task":
    if options.task:
        published_task: hb.Task = getattr(hb.Task, options.task)(options.games)
        return published_task
    if options.rates:
        arm_count = len(options.rates)
        return hb.Task(arm_count, options.trials, options.games, hb.FixedRates(options.rates))
    rewards = hb.NormalRewards(*options.normal) if options.normal else hb.BetaRates(*options.beta)
    return hb.Task(options.arms, options.trials, options.games, rewards)


def _compare_saved_fits(options: Namespace) -> "hb.Comparison":
    """Load and compare ``options.fits``, named by file stem or, if stems repeat, by path."""
    names = [path.stem for path in options.fits]
    if len(set(names)) < len(names):
        names = [str(path) for path in options.fits]
    fits = dict(zip(names, map(hb.load, options.fits), strict=True))
    return hb.compare(fits, options.criterion, unit=options.unit, refits=options.refits)


def _find_default_figure_path() -> Path:
    """Return the first of hierbandit-demo.png, hierbandit-demo-2.png, ... that does not exist."""
    suffixes = ("" if number == 1 else f"-{number}" for number in count(1))
    candidates = (Path(f"hierbandit-demo{suffix}.png") for suffix in suffixes)
    return next(path for path in candidates if not path.exists())
