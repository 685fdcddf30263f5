"""Rank models by out-of-sample predictive accuracy."""

import warnings
from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd
from scipy import stats

from hierbandit._utils.result_labels import PACKAGE_PATH_PREFIXES, mark_table
from hierbandit._utils.table_formats import format_cells, to_html
from hierbandit.analysis.comparison.criteria import MAX_WAIC_PENALTY
from hierbandit.analysis.comparison.elpd import Criterion, elpd
from hierbandit.analysis.comparison.trial_differences import describe_trial_differences
from hierbandit.analysis.comparison.weights import (
    compute_stacking_weights,
    estimate_model_frequencies,
)
from hierbandit.analysis.jobs.replicates import ExecutionOptions
from hierbandit.results.fit import Fit
from hierbandit.results.point_fit import PointFit
from hierbandit.results.pointwise import Unit

if TYPE_CHECKING:
    from hierbandit.reporting import Report

_PREDICTION_TARGETS = {
    "game": "a new game of the same person",
    "trial": "a trial, which still feeds later beliefs",
    "subject": "a new person",
}
_UNRELIABILITY_REASONS = {
    "loo": "Pareto k is too high, or a subject's penalty is, after the refits that refits= allows,",
    "waic": f"the penalty is above {MAX_WAIC_PENALTY}",
    "kfold": "the refit did not converge, or has too few effective draws,",
}


class ElpdOptions(ExecutionOptions, total=False):
    """The keyword arguments that `compare` passes to `elpd`."""

    folds: int
    refits: int


class Comparison(pd.DataFrame):
    """The table that `compare` returns, with its ``fits``. Derived tables are plain DataFrames."""

    _metadata = ["fits", "criterion", "elpd_tables"]  # noqa: RUF012
    fits: dict[str, Fit]
    criterion: Criterion
    elpd_tables: dict[str, pd.DataFrame]

    def by_subject(self) -> pd.DataFrame:
        """Return the table of `compare_subjects`, without recomputing the pointwise ELPD."""
        totals = pd.DataFrame(
            {
                name: pointwise.groupby("subject", sort=False)["elpd"].sum()
                for name, pointwise in self.elpd_tables.items()
            }
        )
        highest_two = np.sort(totals)[:, -2:]
        table = totals.add_prefix("elpd_")
        table["best"] = totals.idxmax(axis=1)
        table["lead"] = np.ptp(highest_two, axis=1)
        return mark_table(table, *self.fits.values())

    def report(self, path: str | PathLike[str] | None = None) -> "Report":
        """Return a report of the ranking and of each model, and save it to `path`, if given."""
        # A top-level import would be circular.
        from hierbandit.reporting import build_comparison_report

        report = build_comparison_report(self)
        if path is not None:
            report.save(path)
        return report

    def __repr__(self) -> str:
        title, table = self._get_title_and_table()
        return f"{title}\n{format_cells(table).to_string()}"

    def _repr_html_(self) -> str:
        title, table = self._get_title_and_table()
        return to_html(title, [], table)

    def _get_title_and_table(self) -> tuple[str, pd.DataFrame]:
        # The user may have deleted columns or rows in place.
        target = self["predicts"].iloc[0] if "predicts" in self and len(self) else ""
        table = self.drop(columns=["unit", "predicts"], errors="ignore")
        return f"{self.criterion.upper()}, best first. It predicts {target}.", table


def compare(
    fits: Mapping[str, Fit],
    criterion: Criterion = "loo",
    *,
    unit: Unit | None = None,
    **options: Unpack[ElpdOptions],
) -> Comparison:
    """Compare fits of the same trials.

    Parameters
    ----------
    fits
        The fits, by name.
    criterion
        ``"loo"``, ``"waic"`` or ``"kfold"``. All are on the log scale, where higher is better.
    unit
        The held-out unit: ``"game"``, ``"trial"`` or ``"subject"``. By default a game if most
        subjects play several in each condition, and otherwise a trial or, for k-fold, a subject.
    **options
        ``folds=10`` for k-fold. ``refits=3``, the maximum number of refits of each model, which
        LOO uses for units that are still unreliable after integration. ``executor``, ``folder``
        and ``progressbar``, as in `recover_parameters`.

    Returns
    -------
    Comparison
        A DataFrame with a row for each model, best first, and the columns:

        - ``elpd``, ``se``: the expected log predictive density, and its standard error;
        - ``p``: the effective number of parameters;
        - ``elpd_diff``, ``dse``: the difference from the best model, and its standard error;
        - ``weight``: the stacking weight;
        - ``per_trial_likelihood``: exp(elpd / scored trials), as in Guo & Yu (2018);
        - ``max_pareto_k`` and ``repaired``, the number of re-estimated units (LOO only);
        - ``unreliable``: the number of units whose estimate is still unreliable;
        - ``unit``, ``converged``, and ``predicts``, which describes the prediction target.

        Standard errors are clustered by subject, if there are several subjects.
    """
    elpd_tables = _compute_elpd_tables(fits, criterion, unit, options)
    ranking = sorted(fits, key=lambda name: -elpd_tables[name]["elpd"].sum())
    best_elpd = elpd_tables[ranking[0]]["elpd"]
    weights = compute_stacking_weights(
        np.column_stack([elpd_tables[name]["elpd"] for name in ranking])
    )
    rows = {}
    for name, weight in zip(ranking, weights, strict=True):
        pointwise = elpd_tables[name]
        choice_count = fits[name].trials.codes.scored.sum()
        difference = pointwise["elpd"] - best_elpd
        loo_diagnostics = {
            "max_pareto_k": pointwise["pareto_k"].max(),
            "repaired": (pointwise["method"] != "loo").sum(),
        }
        rows[name] = {
            "elpd": pointwise["elpd"].sum(),
            "se": _compute_standard_error(pointwise["elpd"], pointwise["subject"]),
            "p": pointwise["p"].sum(),
            "elpd_diff": difference.sum(),
            "dse": _compute_standard_error(difference, pointwise["subject"]),
            "weight": weight,
            "per_trial_likelihood": np.exp(pointwise["elpd"].sum() / choice_count),
            **(loo_diagnostics if criterion == "loo" else {}),
            "unreliable": (~pointwise["reliable"]).sum(),
            "unit": pointwise.attrs["unit"],
            "converged": fits[name].converged,
            "predicts": _PREDICTION_TARGETS[pointwise.attrs["unit"]],
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    comparison = Comparison(mark_table(table, *fits.values()))
    comparison.fits = dict(fits)
    comparison.criterion = criterion
    comparison.elpd_tables = elpd_tables
    return comparison


def compare_subjects(
    fits: Mapping[str, Fit],
    criterion: Criterion = "loo",
    *,
    unit: Unit | None = None,
    **options: Unpack[ElpdOptions],
) -> pd.DataFrame:
    """Find the model with the highest ELPD for each subject. Arguments are as for `compare`.

    Returns
    -------
    DataFrame
        A row for each subject: each model's ``elpd_<name>``; the ``best`` model; and ``lead``,
        its ELPD difference from the second best.
    """
    return compare(fits, criterion, unit=unit, **options).by_subject()


def model_frequencies(fits: Mapping[str, Fit], **options: Unpack[ElpdOptions]) -> pd.DataFrame:
    """Estimate each model's frequency in the population, assuming one model for each subject.

    A subject's evidence for a model is the marginal likelihood of all their choices: their random
    effects are integrated out under the population-level posterior given the other subjects.

    Returns
    -------
    DataFrame
        A row for each model, most frequent first: its ``frequency``, with the 95% interval
        ``lower`` to ``upper``; the ``exceedance`` probability that it is the most frequent; the
        ``protected_exceedance``, which allows for the hypothesis that all frequencies are equal;
        and ``omnibus_risk``, the probability of that hypothesis.
    """
    if len(fits) < 2:
        raise ValueError(f"fits must hold at least two fits, by name, but holds {len(fits)}.")
    elpd_tables = _compute_elpd_tables(fits, "loo", "subject", options)
    log_evidence = np.column_stack([pointwise["elpd"] for pointwise in elpd_tables.values()])
    alpha, exceedance, omnibus_risk = estimate_model_frequencies(log_evidence)
    lower, upper = stats.beta.interval(0.95, alpha, alpha.sum() - alpha)
    columns = {
        "frequency": alpha / alpha.sum(),
        "lower": lower,
        "upper": upper,
        "exceedance": exceedance,
        "protected_exceedance": (1 - omnibus_risk) * exceedance + omnibus_risk / len(alpha),
        "omnibus_risk": omnibus_risk,
    }
    table = pd.DataFrame(columns, index=list(fits)).sort_values("frequency", ascending=False)
    return mark_table(table, *fits.values())


def check_same_trials(fits: Mapping[str, Fit | PointFit], fit_type: type) -> None:
    """Raise unless `fits` maps names to instances of `fit_type` that have the same trials."""
    is_mapping = isinstance(fits, Mapping) and len(fits) > 0
    if not is_mapping or not all(isinstance(fit, fit_type) for fit in fits.values()):
        raise TypeError(
            f"fits must be a dict of {fit_type.__name__} objects by name, as in "
            "hb.compare({'dbm': fit, 'rl': other}). Pass the results of fit_ml() and fit_map() to "
            "hb.compare_point_fits() in the same way."
        )
    (first_name, first_fit), *others = fits.items()
    for name, fit in others:
        if fit.trials.fingerprint != first_fit.trials.fingerprint:
            differences = describe_trial_differences(fit.trials, first_fit.trials)
            raise ValueError(
                f"{name!r} and {first_name!r} were fitted to different trials, so they cannot be "
                f"compared. They differ in {differences}. Fit both to the same result of "
                "read_trials()."
            )


def _compute_elpd_tables(
    fits: Mapping[str, Fit], criterion: Criterion, unit: Unit | None, options: ElpdOptions
) -> dict[str, pd.DataFrame]:
    """Return the result of `elpd` for each fit, and warn if any unit is unreliable."""
    check_same_trials(fits, Fit)
    tables = {name: elpd(fit, criterion, unit=unit, **options) for name, fit in fits.items()}
    unreliable_counts = {name: (~table["reliable"]).sum() for name, table in tables.items()}
    affected_models = [f"{name} ({count})" for name, count in unreliable_counts.items() if count]
    if affected_models:
        first_table = next(iter(tables.values()))
        warnings.warn(
            f"Of {len(first_table)} {first_table.attrs['unit']}s, "
            f"{_UNRELIABILITY_REASONS[criterion]} for some in: {', '.join(affected_models)}. "
            "Their elpd may be biased, so rely only on large differences between models.",
            skip_file_prefixes=PACKAGE_PATH_PREFIXES,
        )
    return tables


def _compute_standard_error(values: pd.Series, subjects: pd.Series) -> float:
    """Return the standard error of the sum of `values`, clustered if `subjects` has several.

    The games of one subject are not independent observations.
    """
    subject_totals = values.groupby(subjects).sum()
    observations = subject_totals if len(subject_totals) > 1 else values
    return float(np.sqrt(len(observations)) * observations.std())
