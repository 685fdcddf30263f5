"""`Fit`: posterior draws, with their summaries, diagnostics and ArviZ groups."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.result_labels import (
    NOT_CONVERGED,
    PACKAGE_PATH_PREFIXES,
    mark_table,
)
from hierbandit._utils.table_formats import to_html
from hierbandit._utils.validation import check_count
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.data.snapshot import isolate_trials
from hierbandit.likelihood.replay import ReplayOutput, average_replays
from hierbandit.likelihood.trajectories import build_regressor_table, build_trajectory_table
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.mcmc.diagnostics import ConvergenceWarning, Diagnostics
from hierbandit.mcmc.draws import PosteriorDraws, merge_chains
from hierbandit.results.log_prior import compute_log_prior
from hierbandit.results.pointwise import PointwiseLogLikelihood, thin_draws
from hierbandit.results.summaries import summarize_cells, summarize_population, summarize_quantities
from hierbandit.specification.equations import (
    compute_agent_inputs,
    compute_linear_predictors,
    constrain_values,
)
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.model_specification import ModelSpecification
from hierbandit.specification.population import PopulationStatistic
from hierbandit.tasks.schedules import ScheduleArgument
from hierbandit.tasks.task import Task

if TYPE_CHECKING:
    from hierbandit.reporting import Report


@isolate_trials
@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of a model given trials, as `Model.fit` returns it.

    Attributes
    ----------
    trials, model
        The data and the model. Each access to ``trials`` returns a copy, so editing a DataFrame
        cannot change the fit.
    agent, hierarchy
        The model's rules and formulas, resolved against `trials`.
    description
        The model as it was fitted, with every formula and prior.
    notes
        The sampler's automatic restarts and extensions, and any notes from a file's migration.
    """

    trials: Trials
    model: ModelSpecification
    agent: Agent
    hierarchy: Hierarchy
    description: str
    notes: tuple[str, ...]
    options: SamplerOptions
    draws: PosteriorDraws

    @property
    def population_draws(self) -> xr.Dataset:
        """The draws of the population-level quantities."""
        return self.draws.population

    @property
    def cell_draws(self) -> xr.Dataset:
        """The draws of each parameter in each cell, on the natural scale."""
        return self.draws.cells

    @property
    def package_versions(self) -> dict[str, str]:
        """The version of each package at the time of sampling."""
        return self.draws.versions

    @property
    def diagnostics(self) -> Diagnostics:
        """The convergence checks. Their `str` is the convergence status."""
        return self.draws.diagnostics

    @property
    def converged(self) -> bool:
        """Whether every convergence check passed."""
        return self.diagnostics.converged

    @property
    def warning_labels(self) -> tuple[str, ...]:
        """The labels of every result that is computed from this fit."""
        return (*self.trials.warning_labels, *(() if self.converged else (NOT_CONVERGED,)))

    def summary(self, prob: float = 0.95, of: PopulationStatistic = "typical") -> pd.DataFrame:
        """Summarise each parameter's population median, on the natural scale.

        That is its value at zero random effects and mean covariates (the "typical" subject). There
        is a row for each combination of categorical predictors.

        Parameters
        ----------
        prob
            The probability mass of the equal-tailed intervals.
        of
            ``"mean"`` for the population mean instead of the median.
        """
        return self._mark_result(summarize_population(self.hierarchy, self.draws, prob, of))

    def coefficients(self, prob: float = 0.95) -> pd.DataFrame:
        """Summarise the coefficients, random-effect SDs and correlations, on the link scales."""
        names = [
            str(name) for name in self.draws.population if name not in self.hierarchy.predictors
        ]
        return self._mark_result(summarize_quantities(self.draws, names, prob))

    def subjects(self, prob: float = 0.95) -> pd.DataFrame:
        """Summarise each subject's parameters, on the natural scale.

        Returns
        -------
        DataFrame
            The columns subject, (condition,) parameter, mean, sd, lower and upper. The last two
            bound the equal-tailed interval of mass ``prob``.
        """
        return self._mark_result(summarize_cells(self.hierarchy, self.draws, prob))

    def beliefs(self, draws: int = 100) -> pd.DataFrame:
        """Return the table of `Model.beliefs`, averaged over `draws` posterior draws.

        ``value_posterior_sd_<arm>`` is the posterior SD of the subject's value estimate. Other
        columns, such as ``lower_<arm>``, describe the uncertainty within the subject's belief.
        """
        table = build_trajectory_table(self.trials, self._average_replays("beliefs", draws))
        return self._mark_result(table)

    def regressors(self, draws: int = 100) -> pd.DataFrame:
        """Return the trials' rows with regressors for fMRI or EEG, averaged over `draws` draws.

        The new columns are ``chosen_value``, ``unchosen_value``, ``prediction_error``,
        ``chosen_probability``, ``choice_entropy`` and the learner's uncertainty, such as
        ``chosen_sd``. They are NaN where a trial has no choice, or no outcome, to which they refer.
        The index is that of the source: a DataFrame's index, or the line numbers of a file.
        """
        table = build_regressor_table(self.trials, self._average_replays("regressors", draws))
        return self._mark_result(table)

    def save(self, path: str | PathLike[str], log_likelihood: bool | None = None) -> None:
        """Write one netCDF file for `hierbandit.load` and ArviZ, replacing any file at `path`.

        `log_likelihood` says whether to include the pointwise log-likelihood, which only ArviZ
        needs. By default it is included if it takes less than 80 MB.

        Raises
        ------
        OSError
            If the write fails, as on a full disk. An existing file is left unchanged, and the fit
            can be saved to another path.
        """
        # Deferred, because serialization is a higher layer that imports this module.
        from hierbandit.serialization.fit_file import save_fit

        save_fit(self, path, log_likelihood)

    def report(
        self,
        path: str | PathLike[str] | None = None,
        *,
        schedule: Task | ScheduleArgument | None = None,
        loss_schedule: ScheduleArgument | None = None,
    ) -> "Report":
        """Return a page with the data, model, diagnostics, estimates, checks and methods.

        Given a ``path``, it is also saved there. The schedules are as for `predictive_check`.
        """
        # Deferred, because reporting is a higher layer that imports this module.
        from hierbandit.reporting import build_fit_report

        report = build_fit_report(self, schedule, loss_schedule)
        if path is not None:
            report.save(path)
        return report

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ. The first use computes the pointwise log-likelihood.

        ``posterior`` holds the population-level quantities, ``posterior_subjects`` each subject's
        parameters, ``log_likelihood`` a term for each game (or trial), ``log_prior`` a term for
        each parameter's priors, and ``sample_stats`` the statistics of NUTS.
        """
        self.warn_unless_converged()
        return xr.DataTree.from_dict(self.build_groups() | {"log_likelihood": self.log_likelihood})

    @cached_property
    def log_likelihood(self) -> xr.Dataset:
        """The group ``log_likelihood`` of `idata`."""
        return xr.Dataset({"choices": self.pointwise.to_data_array()})

    def build_groups(self) -> dict[str, xr.Dataset]:
        """Return the groups of `idata` other than ``log_likelihood``, which is expensive."""
        attrs = {
            "hierbandit_version": self.draws.versions["hierbandit"],
            "model": self.description,
            "data": "simulated" if self.trials.simulated else "observed",
            "verdict": str(self.diagnostics),
            "seed": str(self.options.seed),
        }
        cell_coords = {
            key: ("cell", self.hierarchy.cells[key].astype(str).tolist())
            for key in self.hierarchy.cell_keys
        }
        return {
            "/": xr.Dataset(attrs=attrs),
            "posterior": self.draws.population,
            "posterior_subjects": self.draws.cells.assign_coords(cell_coords),
            "sample_stats": self.draws.stats,
            "log_prior": self.log_prior,
        }

    def warn_unless_converged(self) -> None:
        """Issue a `ConvergenceWarning` with the convergence status, if a check failed."""
        if not self.converged:
            message = f"{self.agent}: {self.diagnostics}"
            warnings.warn(message, ConvergenceWarning, skip_file_prefixes=PACKAGE_PATH_PREFIXES)

    def __repr__(self) -> str:
        trials = self.trials
        chain_count, draw_count = self.draws.shape
        data = f"{len(trials):,} {'simulated ' if trials.simulated else ''}trials"
        exclusions = f" ({len(trials.excluded)} more were excluded)" if trials.excluded else ""
        sampling = f"{chain_count} chains of {draw_count} draws, seed {self.options.seed}"
        overview = f"Fitted to {data} of {len(trials.subjects)} subjects{exclusions}: {sampling}."
        return "\n".join([self.description, overview, *self.notes, str(self.diagnostics)])

    def _repr_html_(self) -> str:
        title, *lines = repr(self).splitlines()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return to_html(title, lines, self.summary())

    @cached_property
    def log_prior(self) -> xr.Dataset:
        """The group ``log_prior`` of `idata`."""
        return compute_log_prior(self.hierarchy, self.draws)

    @cached_property
    def pointwise(self) -> PointwiseLogLikelihood:
        """The log-likelihood of any units under each draw, computed on demand."""
        with np.errstate(over="ignore"):
            inputs = compute_agent_inputs(self.hierarchy, self.agent, self._linear_predictors)
        return PointwiseLogLikelihood(
            self.agent, self.trials, self.hierarchy.game_cell, inputs, self.options.core_count
        )

    def on_link_scale(self, name: str) -> FloatArray:
        """Return the parameter `name` on its link scale, by chain, draw and cell.

        These stay exact where the natural-scale draws in `idata` round to 1.
        """
        return self._linear_predictors[name].copy()

    @cached_property
    def _linear_predictors(self) -> dict[str, FloatArray]:
        values = constrain_values(self.hierarchy, merge_chains(self.draws.unconstrained))
        return {
            name: linear.reshape(*self.draws.shape, -1)
            for name, linear in compute_linear_predictors(self.hierarchy, values).items()
        }

    def _mark_result(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with this fit's warning labels, and warn unless it has converged."""
        self.warn_unless_converged()
        return mark_table(table, self)

    def _average_replays(self, output: ReplayOutput, draw_count: int) -> dict[str, FloatArray]:
        check_count("draws", draw_count, 2)
        inputs = thin_draws(np.concatenate(self.pointwise.parameters), draw_count)
        by_game = self.agent.label_inputs(inputs[..., self.hierarchy.game_cell].swapaxes(0, 1))
        return average_replays(self.agent, self.trials, by_game, output, self.options.core_count)


def check_fit(fit: object) -> None:
    """Raise a TypeError unless `fit` is a `Fit`, and warn unless it has converged."""
    if not isinstance(fit, Fit):
        raise TypeError(f"Expected the result of model.fit(), but got a {type(fit).__name__}.")
    fit.warn_unless_converged()
