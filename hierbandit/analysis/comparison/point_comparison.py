"""Rank point fits by cross-validation over games, AIC and BIC, as in Guo & Yu (2018)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.frames import format_row_labels
from hierbandit._utils.result_labels import mark_table
from hierbandit.analysis.comparison.folds import assign_folds
from hierbandit.analysis.comparison.ranking import check_same_trials
from hierbandit.likelihood import Likelihood
from hierbandit.results.point_fit import PointFit

_IN_SAMPLE_COLUMNS = ["log_likelihood", "per_trial_likelihood", "n_parameters", "aic", "bic"]


def cross_validate(fit: PointFit, folds: int = 10, seed: int = 0) -> pd.DataFrame:
    """Refit the model without each fold of games, and evaluate the held-out log-likelihood.

    Games are assigned to folds at random, stratified by subject and condition. The same trials and
    `seed` give the same folds for every model.

    Returns
    -------
    DataFrame
        The rows of ``trials.games``, with ``fold``, ``n_choices``, and the ``log_likelihood`` of
        the game under the estimates from the other folds.
    """
    if not isinstance(fit, PointFit):
        raise TypeError(
            "fit must be the result of model.fit_ml() or model.fit_map(), "
            f"not a {type(fit).__name__}."
        )
    trials = fit.trials
    estimator = fit.estimator
    fold_index = assign_folds(trials.games, folds, seed)
    game_index = trials.codes.game[trials.codes.scored]
    choice_counts = np.bincount(game_index, minlength=len(fold_index))
    _check_folds(fit, fold_index, choice_counts > 0)

    likelihood = Likelihood.from_trials(estimator.agent, trials, estimator.hierarchy.game_cell)
    compute_game_log_likelihood = likelihood.build_pointwise_function(game_index)
    held_out_log_likelihood = np.zeros(len(fold_index))
    for fold in np.unique(fold_index):
        estimates = estimator.maximize(trials, fold_index != fold).natural_values
        # This ends at the last game that has a scored choice.
        log_likelihood = np.asarray(compute_game_log_likelihood(estimates))
        held_out_games = np.flatnonzero(fold_index[: len(log_likelihood)] == fold)
        held_out_log_likelihood[held_out_games] = log_likelihood[held_out_games]
    table = trials.games.assign(
        fold=fold_index + 1, n_choices=choice_counts, log_likelihood=held_out_log_likelihood
    )
    return mark_table(table, fit)


def compare_point_fits(
    fits: Mapping[str, PointFit], folds: int | None = 10, seed: int = 0
) -> pd.DataFrame:
    """Rank point fits of the same trials by cross-validation or, with ``folds=None``, by BIC.

    Returns
    -------
    DataFrame
        A row for each model, best first. ``log_likelihood``, ``per_trial_likelihood``, ``aic`` and
        ``bic`` are in-sample. ``cv_per_trial_likelihood`` is computed on held-out games, and
        ``cv_sem`` is its standard error over folds. ``cv_p`` is the p-value of a paired t-test,
        over subjects, of the held-out per-trial likelihoods against the best model's.
    """
    check_same_trials(fits, PointFit)
    rows = {
        name: [getattr(fit, column) for column in _IN_SAMPLE_COLUMNS] for name, fit in fits.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=_IN_SAMPLE_COLUMNS)
    table = table.sort_values("bic")
    if folds is not None:
        held_out = {name: cross_validate(fits[name], folds, seed) for name in table.index}
        table["cv_per_trial_likelihood"] = [
            _compute_per_trial_likelihood(games.assign(_all=0), "_all")[0]
            for games in held_out.values()
        ]
        table["cv_sem"] = [
            pd.Series(_compute_per_trial_likelihood(games, "fold")).sem()
            for games in held_out.values()
        ]
        table = table.sort_values("cv_per_trial_likelihood", ascending=False)
        best, *others = (
            _compute_per_trial_likelihood(held_out[name], "subject") for name in table.index
        )
        p_values = [
            stats.ttest_rel(best, other).pvalue if len(best) > 1 else np.nan for other in others
        ]
        table["cv_p"] = [np.nan, *p_values]
    return mark_table(table, *fits.values())


def _check_folds(fit: PointFit, fold_index: IntArray, is_scored: BoolArray) -> None:
    """Raise a ValueError if all scored games that inform some variable are in one fold."""
    cell_index = fit.estimator.hierarchy.game_cell[is_scored]
    for variable_index in fit.estimator.parameter_blocks.variable_index[:, cell_index]:
        fold_counts = pd.Series(fold_index[is_scored]).groupby(variable_index).transform("nunique")
        is_in_one_fold = (fold_counts < 2).to_numpy()
        if is_in_one_fold.any():
            label = format_row_labels(fit.trials.games[is_scored][is_in_one_fold])[0]
            raise ValueError(
                f"Without the fold of the game ({label}), no game is left from which to estimate "
                "its parameters. Pass folds=None for AIC and BIC, or compare the results of "
                "model.fit() by LOO."
            )


def _compute_per_trial_likelihood(games: pd.DataFrame, by: str) -> FloatArray:
    """Return the geometric mean of the choice probabilities, for each value of the column `by`."""
    sums = games[games["n_choices"] > 0].groupby(by)[["log_likelihood", "n_choices"]].sum()
    return np.exp((sums["log_likelihood"] / sums["n_choices"]).to_numpy())
