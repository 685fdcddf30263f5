"""The sections of the report of a fit and of a comparison."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from hierbandit import plot
from hierbandit._utils.result_labels import mark_table
from hierbandit.analysis.checks.calibration import calibration
from hierbandit.analysis.checks.prediction import Statistic, predictive_check
from hierbandit.analysis.checks.sensitivity import contraction
from hierbandit.analysis.comparison.ranking import Comparison
from hierbandit.analysis.effects.contrasts import contrasts
from hierbandit.analysis.effects.reliability import (
    INTRACLASS_CORRELATION,
    NoRetestError,
    reliability,
)
from hierbandit.behaviour import compute_win_threshold, stay_rates
from hierbandit.data import Trials
from hierbandit.reporting.methods import (
    describe_unreliable_terms,
    format_comparison_methods,
    format_fit_methods,
)
from hierbandit.reporting.page import (
    Block,
    Paragraph,
    PreformattedText,
    Report,
    build_figure_block,
    build_table_block,
)
from hierbandit.results.fit import Fit
from hierbandit.specification.formulas import Formula
from hierbandit.tasks.schedules import ScheduleArgument, UnknownScheduleError
from hierbandit.tasks.task import Task

_CALIBRATION_DRAWS = 50
_PREDICTIVE_DRAWS = 100
_DIAGNOSTIC_ROW_COUNT = 10
_MAX_PLOTTED_CONTRASTS = 40


def build_fit_report(
    fit: Fit, schedule: Task | ScheduleArgument | None, loss_schedule: ScheduleArgument | None
) -> Report:
    """Return the report of `Fit.report`."""
    # Built first, so that an invalid schedule raises before the other sections are computed.
    checks = list(_build_check_blocks(fit, schedule, loss_schedule))
    sections: dict[str, list[Block]] = {
        "Data": list(_build_data_blocks(fit.trials)),
        "Model and priors": [PreformattedText(fit.description)],
        "Diagnostics": list(_build_diagnostic_blocks(fit)),
        "Estimates": [
            *_build_estimate_blocks(fit),
            *_build_contrast_blocks(fit),
            *_build_reliability_blocks(fit),
        ],
        "Checks": checks,
    }
    title = str(fit.agent)
    return Report(title, _format_alerts({title: fit}), format_fit_methods(fit), sections)


def build_comparison_report(comparison: Comparison) -> Report:
    """Return the report of `Comparison.report`."""
    fits = comparison.fits
    trials = next(iter(fits.values())).trials
    sections = {
        "Data": list(_build_data_blocks(trials)),
        "Comparison": list(_build_ranking_blocks(comparison)),
    }
    for rank, name in enumerate(comparison.index, 1):
        fit = fits[name]
        sections[f"Model {rank}: {name}"] = [
            PreformattedText(f"{fit.description}\n{fit.diagnostics}"),
            *_build_estimate_blocks(fit, f"model_{rank}_"),
        ]
    title = f"Comparison of {', '.join(map(str, fits))}"
    alerts = _format_alerts(fits) + describe_unreliable_terms(comparison)
    return Report(title, alerts, format_comparison_methods(comparison), sections)


def _format_alerts(fits: dict[str, Fit]) -> list[str]:
    alerts = [f"{name}: {fit.diagnostics}" for name, fit in fits.items() if not fit.converged]
    if any(fit.trials.simulated for fit in fits.values()):
        alerts.append("These data are simulated.")
    return alerts


def _build_data_blocks(trials: Trials) -> Iterator[Block]:
    yield PreformattedText(repr(trials))
    if trials.excluded:
        exclusions = mark_table(trials.exclusions, trials)
        yield build_table_block("exclusions", "Excluded subjects.", exclusions)
    else:
        yield Paragraph("No subject was excluded.")
    yield build_table_block("quality", "The subjects who were fitted.", trials.quality())


def _build_diagnostic_blocks(fit: Fit) -> Iterator[Block]:
    yield PreformattedText("\n".join([str(fit.diagnostics), *fit.notes]))
    by_ess = fit.diagnostics.table.sort_values("ess_bulk", na_position="first")
    caption = f"The lowest bulk ESS among the {len(by_ess):,} quantities checked."
    lowest_ess = mark_table(by_ess.head(_DIAGNOSTIC_ROW_COUNT), fit)
    yield build_table_block("diagnostics", caption, lowest_ess)


def _build_ranking_blocks(comparison: Comparison) -> Iterator[Block]:
    yield build_table_block("comparison", "The models, best first.", comparison, "model")
    yield build_figure_block("Each model's distance from the best.", plot.comparison(comparison))
    if len(comparison.fits) > 1:
        by_subject = comparison.by_subject()
        caption = "The same for each subject."
        yield build_figure_block(caption, plot.comparison_by_subject(by_subject))
        caption = "Which model suits each subject."
        yield build_table_block("comparison_by_subject", caption, by_subject)


def _build_estimate_blocks(fit: Fit, name_prefix: str = "") -> Iterator[Block]:
    caption = "The typical subject, who is the population's median, on the natural scale."
    if not all(predictor.is_pooled for predictor in fit.hierarchy.predictors.values()):
        caption += " An unpooled parameter's row is the average of these subjects."
    yield build_table_block(f"{name_prefix}summary", caption, fit.summary())
    caption = "Group posteriors, between their priors and the subjects."
    yield build_figure_block(caption, plot.posteriors(fit))
    caption = "Coefficients, spreads and correlations, on the link scales."
    yield build_table_block(f"{name_prefix}coefficients", caption, fit.coefficients())
    caption = "Each subject, with 95% intervals."
    yield build_table_block(f"{name_prefix}subjects", caption, fit.subjects())


def _build_contrast_blocks(fit: Fit) -> Iterator[Block]:
    """Yield the contrasts of every population-level term of the pooled parameters, if any."""
    term_columns = dict.fromkeys(
        tuple(sorted(Formula.parse(term).columns))
        for predictor in fit.hierarchy.predictors.values()
        if predictor.is_pooled
        for term in predictor.formula.common_terms
    )
    tables = [contrasts(fit, columns) for columns in term_columns if columns]
    if not tables:
        return
    table = mark_table(pd.concat(tables, ignore_index=True).fillna({"assumes": ""}), *tables)
    caption = "Differences and slopes, with 95% intervals."
    yield build_table_block("contrasts", caption, table)
    if len(table) <= _MAX_PLOTTED_CONTRASTS:
        yield build_figure_block(caption, plot.contrasts(table))


def _build_reliability_blocks(fit: Fit) -> Iterator[Block]:
    try:
        table = reliability(fit)
    except NoRetestError:
        return
    measures = list(table["measure"].unique())
    caption = f"The {' or '.join(measures)} of subjects' true values between conditions."
    if INTRACLASS_CORRELATION in measures:
        caption += " An ICC cannot be negative, so its interval is no test against zero."
    yield build_table_block("reliability", caption, table)


def _select_predictive_statistic(trials: Trials) -> tuple[str, Statistic]:
    """Return a caption's topic and its statistic: stay rates, unless no arm is offered again."""
    if stay_rates(trials)["n"].any():
        return "Staying and shifting", partial(stay_rates, threshold=compute_win_threshold(trials))
    return "The mean outcome", "earned"


def _build_check_blocks(
    fit: Fit, schedule: Task | ScheduleArgument | None, loss_schedule: ScheduleArgument | None
) -> Iterator[Block]:
    topic, statistic = _select_predictive_statistic(fit.trials)
    try:
        table = predictive_check(
            fit, statistic, schedule=schedule, loss_schedule=loss_schedule, draws=_PREDICTIVE_DRAWS
        )
    except UnknownScheduleError:
        if schedule is not None:
            raise
        yield Paragraph("No agents played freely, since no schedule of rewards was given.")
    else:
        caption = f"{topic}: the subjects, and the 95% interval of agents who play freely."
        yield build_figure_block(caption, plot.predictive(table))
        yield build_table_block("predictive_check", caption, table)
    caption = "Choices against their predicted probabilities, given each subject's real history."
    yield build_figure_block(caption, plot.calibration(calibration(fit, draws=_CALIBRATION_DRAWS)))
    caption = "How far the data have narrowed each prior."
    yield build_table_block("contraction", caption, contraction(fit))
