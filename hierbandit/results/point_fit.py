"""Maximum-likelihood and MAP fits: point estimates by subject and condition, without pooling."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit._utils.frames import format_row_labels
from hierbandit._utils.result_labels import (
    NOT_CONVERGED,
    PACKAGE_PATH_PREFIXES,
    mark_table,
)
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.data.snapshot import isolate_trials
from hierbandit.likelihood import Likelihood
from hierbandit.mcmc.diagnostics import ConvergenceWarning
from hierbandit.optimization.maximizer import Maximizer, Maximum
from hierbandit.optimization.parameter_blocks import ParameterBlocks
from hierbandit.specification.hierarchy import Hierarchy

type EstimationMethod = Literal["maximum likelihood", "MAP"]


@dataclass(frozen=True, eq=False)
class PointEstimator:
    """Everything that determines a point fit, apart from the trials."""

    method: EstimationMethod
    agent: Agent
    hierarchy: Hierarchy
    start_count: int | None
    core_count: int

    @cached_property
    def parameter_blocks(self) -> ParameterBlocks:
        """The optimization variables."""
        return ParameterBlocks.from_hierarchy(self.hierarchy)

    def maximize(self, trials: Trials, game_mask: BoolArray | None = None) -> Maximum:
        """Fit the choices of the games in `game_mask`; by default, of all games."""
        if game_mask is not None:
            trials = trials.restrict_scoring(game_mask[trials.codes.game])
        likelihood = Likelihood.from_trials(self.agent, trials, self.hierarchy.game_cell)
        uses_prior = self.method == "MAP"
        maximizer = Maximizer(self.hierarchy, self.parameter_blocks, likelihood, uses_prior)
        maximum = maximizer.find_maximum(self.start_count, self.core_count)
        if not maximum.converged.all():
            labels = np.array(self.hierarchy.cell_labels)[~maximum.converged]
            warnings.warn(
                f"{self.agent}: the optimizer did not converge for {len(labels)} cells, such as "
                f"subject {labels[0]}. Fix a parameter, or use fit_map() or fit().",
                ConvergenceWarning,
                skip_file_prefixes=PACKAGE_PATH_PREFIXES,
            )
        return maximum


@isolate_trials
@dataclass(frozen=True, eq=False, repr=False)
class PointFit:
    """The result of `Model.fit_ml` or `Model.fit_map`. ``trials`` returns a copy of the data."""

    trials: Trials
    estimator: PointEstimator
    maximum: Maximum

    @property
    def converged(self) -> bool:
        """Whether the optimizer converged in every cell."""
        return bool(self.maximum.converged.all())

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all choices, at the estimates."""
        return float(self.maximum.log_likelihood.sum())

    @property
    def per_trial_likelihood(self) -> float:
        """The geometric mean of the choices' probabilities."""
        return float(np.exp(self.log_likelihood / self.trials.codes.scored.sum()))

    @property
    def n_parameters(self) -> int:
        """The number of values estimated, without those that no scored choice depends on."""
        return len(self._count_choices_by_variable())

    @property
    def aic(self) -> float:
        """The Akaike information criterion. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The BIC, where each variable's sample size is the number of choices in its cells."""
        return float(np.log(self._count_choices_by_variable()).sum() - 2 * self.log_likelihood)

    @property
    def values(self) -> dict[str, FloatArray]:
        """Each parameter in each row of ``trials.games``, as `Model.beliefs` takes them."""
        by_game = self.maximum.natural_values[:, self.estimator.hierarchy.game_cell]
        return dict(zip(self.estimator.agent.parameters, by_game, strict=True))

    @property
    def warning_labels(self) -> tuple[str, ...]:
        """The labels of every result that is computed from this fit."""
        return (*self.trials.warning_labels, *(() if self.converged else (NOT_CONVERGED,)))

    def subjects(self) -> pd.DataFrame:
        """Return each subject's estimates, on the natural scale.

        Returns
        -------
        DataFrame
            The columns subject, (condition,) each free parameter, ``log_likelihood``, and
            ``undetermined``: whether the observed information gives one of the row's estimates a
            standard error above 3 on its link scale, as where the likelihood is flat or has no
            finite maximum. An estimate without a scored choice is NaN.
        """
        hierarchy, maximum = self.estimator.hierarchy, self.maximum
        estimates = dict(zip(self.estimator.agent.parameters, maximum.natural_values, strict=True))
        variable_index = self.estimator.parameter_blocks.variable_index
        has_choices = np.isin(variable_index, variable_index[:, self._count_choices_by_cell() > 0])
        table = hierarchy.cells[hierarchy.cell_keys].assign(
            **{
                name: np.where(mask, estimates[name], np.nan)
                for name, mask in zip(hierarchy.predictors, has_choices, strict=True)
            },
            log_likelihood=maximum.log_likelihood,
            undetermined=maximum.undetermined.any(0),
        )
        return mark_table(table, self)

    def summary(self) -> pd.DataFrame:
        """Return each parameter's mean over subjects, its standard error, and the median.

        Returns
        -------
        DataFrame
            The columns ``mean``, ``sem``, ``median`` and ``n_undetermined``, the number of
            estimates that the data do not determine. ``sem`` is missing if that is most of them,
            or all but one. ``mean`` and ``sem`` are missing if a maximum-likelihood estimate
            diverges, since they would depend on where the optimizer stopped.
        """
        table = self.subjects()
        hierarchy = self.estimator.hierarchy
        rows = {}
        for index, (name, predictor) in enumerate(hierarchy.predictors.items()):
            columns = predictor.formula.columns
            factors = [key for key in hierarchy.cell_keys if key != "subject" and key in columns]
            # Cells that share a variable count once.
            keys = ["subject", *factors] if "subject" in columns else factors
            by_cell = table.assign(undetermined=self.maximum.undetermined[index])
            distinct = by_cell.drop_duplicates(keys) if keys else by_cell.iloc[:1]
            is_unbounded = predictor.parameter.link in ("log", "identity")
            can_diverge = is_unbounded and self.estimator.method != "MAP"
            levels = distinct.groupby(factors, observed=True) if factors else [((), distinct)]
            for _, level in levels:
                label = f"{name}[{format_row_labels(level[factors])[0]}]" if factors else name
                rows[label] = _summarize_estimates(level[name], level["undetermined"], can_diverge)
        summary = pd.DataFrame.from_dict(rows, orient="index")
        return mark_table(summary, self)

    def __repr__(self) -> str:
        data = f"{len(self.trials):,} {'simulated ' if self.trials.simulated else ''}trials"
        return (
            f"{self.estimator.agent}, fitted by {self.estimator.method} to {data}"
            f"{'' if self.converged else ': NOT CONVERGED'}.\n"
            f"{self.n_parameters:,} values; log-likelihood {self.log_likelihood:,.1f} "
            f"(likelihood {self.per_trial_likelihood:.4f} a trial); "
            f"AIC {self.aic:,.1f}; BIC {self.bic:,.1f}."
        )

    def _count_choices_by_variable(self) -> FloatArray:
        """Return the number of scored choices in each variable's cells, omitting zeros."""
        variable_index = self.estimator.parameter_blocks.variable_index
        cell_counts = np.tile(self._count_choices_by_cell(), len(variable_index))
        counts = np.bincount(variable_index.ravel(), cell_counts).astype(float)
        return counts[counts > 0]

    def _count_choices_by_cell(self) -> IntArray:
        codes, hierarchy = self.trials.codes, self.estimator.hierarchy
        cell_index = hierarchy.game_cell[codes.game[codes.scored]]
        return np.bincount(cell_index, minlength=len(hierarchy.cells))


def _summarize_estimates(
    estimates: pd.Series, is_undetermined: pd.Series, can_diverge: bool
) -> dict[str, float]:
    """Return one row of `PointFit.summary`."""
    determined = estimates[~is_undetermined]
    undetermined = estimates[is_undetermined].dropna()
    # An undetermined estimate beyond all determined ones only shows where the optimizer stopped.
    diverges = can_diverge and undetermined.abs().max() > determined.abs().max()
    has_sem = not diverges and len(determined) >= max(2, len(undetermined))
    return {
        "mean": np.nan if diverges else estimates.mean(),
        "sem": estimates.sem() if has_sem else np.nan,
        "median": estimates.median(),
        "n_undetermined": len(undetermined),
    }
