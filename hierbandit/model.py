"""`Model`: the entry point for fitting, evaluating and simulating a model."""

from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from hierbandit._utils.arrays import FloatArray, IntArray
from hierbandit._utils.parallelism import count_cores
from hierbandit._utils.progress import Progress
from hierbandit._utils.validation import check_count
from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.data.trials import check_trials
from hierbandit.likelihood import Likelihood, replay_trials
from hierbandit.likelihood.finiteness import compute_log_probabilities
from hierbandit.likelihood.replay import ReplayOutput
from hierbandit.likelihood.trajectories import build_regressor_table, build_trajectory_table
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.mcmc.numerical_failure import diagnose_numerical_failure
from hierbandit.pymc_backend.model_builder import build_log_likelihood, build_model, draw_prior
from hierbandit.results.fit import Fit
from hierbandit.results.point_fit import EstimationMethod, PointEstimator, PointFit
from hierbandit.results.sampling import sample_fit
from hierbandit.serialization.catalogue import find_model_file, read_model_content
from hierbandit.serialization.model_file import decode_model
from hierbandit.simulation.simulator import SimulationInputs, Simulator
from hierbandit.simulation.study_design import StudyDesign
from hierbandit.specification.formulas import AUTO, UNPOOLED, Formula
from hierbandit.specification.hierarchy import Hierarchy
from hierbandit.specification.model_specification import ModelSpecification
from hierbandit.specification.parameter_specification import ParameterSpecification
from hierbandit.specification.probes import (
    ParameterSettings,
    check_estimates,
    get_settings,
    verify_rules,
)
from hierbandit.tasks.task import Task


class Model(ModelSpecification, Simulator):
    """A learner and a policy, and how each of their parameters varies.

    Parameters
    ----------
    learner, policy
        Such as ``hb.DBM()`` and ``hb.PowerSoftmax()``.
    priors
        Replacements for the priors that the printed model shows, by parameter:
        ``{"gamma": {"intercept": "Normal(1, 1)", "sd": "HalfNormal(0.5)"}}``.
    links
        Other link functions, by parameter: ``{"epsilon": "probit"}``.
    correlate
        Which random effects are correlated: those of different ``"parameters"``; those of one
        parameter in different ``"conditions"``, such as test and retest; or ``"all"``.
    lkj
        The shape of the correlations' LKJ prior. 1 is uniform; larger values shrink them to 0.
    citation
        The source of the model, to be printed with it.
    **parameters
        A number fixes a parameter. A string is an lme4-style formula on its link scale: ``"1"`` for
        one value, or ``"condition + age + (1 | subject)"``. ``"auto"``, the default of all but
        ``prior_weight``, varies by condition and subject as far as the design allows.
        ``"unpooled"`` gives each subject and condition a value under the ``intercept`` prior.
    """

    @classmethod
    def load(cls, source: str | PathLike[str], **changes: Any) -> Self:
        """Load a named model, such as ``"dbm"``, or a model file, and apply `replace`."""
        file = find_model_file(source)
        try:
            model = cls(**decode_model(read_model_content(file, source)))
        except (TypeError, ValueError) as error:
            raise ValueError(f"In the model file {source}: {error}") from None
        return model.replace(**changes)

    def fit(
        self,
        trials: Trials,
        *,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        cores: int | None = None,
        seed: int | None = None,
        target_accept: float | None = None,
        progressbar: bool = True,
    ) -> Fit:
        """Sample the posterior with NUTS, and check that it has converged.

        Parameters
        ----------
        trials
            From `read_trials` or `simulate`.
        chains
            The number of chains.
        draws
            The number of draws per chain. By default, sampling continues with more draws or a
            smaller step size until the convergence checks pass or a limit is reached.
        tune
            The number of warm-up iterations per chain. By default 50, or 175 if the posterior is
            not near-Gaussian in the sampler's coordinates. Below 175, there is no mode search.
        cores
            The number of chains that run in parallel; by default, one per core.
        seed
            The random seed. The same program and seed give the same draws, for any `cores`.
        target_accept
            The initial target acceptance rate of NUTS; by default 0.8.
        progressbar
            Whether to show progress and the convergence status. A failed check always warns.
        """
        seed = int(np.random.default_rng().integers(2**31)) if seed is None else seed
        options = SamplerOptions(chains, draws, tune, cores, seed, target_accept)
        hierarchy = self._build_free_hierarchy(trials)
        title = str(self._agent.bind_to_trials(trials).learner)
        with Progress(title, shown=progressbar) as progress:
            fit = sample_fit(self, hierarchy, trials, options, progress)
        if fit.converged:
            progress.print_message(str(fit.diagnostics))
        fit.warn_unless_converged()
        return fit

    def fit_ml(
        self, trials: Trials, *, starts: int | None = None, cores: int | None = None
    ) -> PointFit:
        """Maximise the likelihood, without a hierarchy, as Guo & Yu (2018) do.

        A parameter has one value for each combination of the columns in its formula. By default
        that is each subject and condition, with one ``prior_weight`` for all.

        Parameters
        ----------
        trials
            From `read_trials` or `simulate`.
        starts
            The number of starting points for each subject. By default from 8 to 64, increasing
            with the number of local maxima that are found.
        cores
            The number of optimizations that run in parallel; by default, one per core.
        """
        return self._fit_point("maximum likelihood", trials, starts, cores)

    def fit_map(
        self, trials: Trials, *, starts: int | None = None, cores: int | None = None
    ) -> PointFit:
        """Find the posterior mode on the link scales. Arguments are as for `fit_ml`.

        Each value has its parameter's ``intercept`` prior.
        """
        return self._fit_point("MAP", trials, starts, cores)

    def to_pymc(self, trials: Trials) -> pm.Model:
        """Return the PyMC model that `fit` samples, to inspect or extend."""
        hierarchy = self.hierarchy(trials)
        likelihood = Likelihood.from_trials(self._agent, trials, hierarchy.game_cell)
        return build_model(hierarchy, likelihood)

    def log_likelihood_tensor(
        self, trials: Trials, *, cells: ArrayLike | None = None, **values: Variable | ArrayLike
    ) -> TensorVariable:
        """Return the log-likelihood of each cell, for use in a custom PyMC model.

        Parameters
        ----------
        trials
            From `read_trials` or `simulate`.
        cells
            For each row of ``trials.games``, the index (0, 1, 2, ...) of the set of games that
            share its parameter values. By default, its subject's index in ``trials.subjects``.
        **values
            For each parameter that the model does not fix, a PyTensor variable or a constant on
            the natural scale: a scalar, or one value per cell.
        """
        check_trials(trials)
        game_cell = _resolve_game_cells(trials, cells)
        self.check_complete(values)
        likelihood = Likelihood.from_trials(self._agent, trials, game_cell)
        values = self.fixed_values | values
        agent = likelihood.agent
        verify_rules(agent, trials, self._build_probe_settings(agent, trials, values))
        return build_log_likelihood(likelihood, values)

    def log_likelihood(self, trials: Trials, **values: ArrayLike) -> FloatArray:
        """Return the log probability of the choice in each row; NaN where it is not scored.

        Give each parameter that the model does not fix, on the natural scale: one number, or one
        for each row of ``trials.games``. A scored choice whose log probability is not finite
        raises a ValueError, except for the -inf of a greedy policy.
        """
        check_trials(trials)
        by_game = self._agent.broadcast_to_games(self.fixed_values | values, len(trials.games))
        return compute_log_probabilities(self._agent, trials, by_game)

    def beliefs(self, trials: Trials, **values: ArrayLike) -> pd.DataFrame:
        """Return the rows of ``trials.frame``, with the agent's belief about each arm.

        The new columns, such as ``value_<arm>`` and ``probability_<arm>``, hold the belief
        before the row's outcome. Parameters are given as for `log_likelihood`.
        """
        return build_trajectory_table(trials, self._replay(trials, values, "beliefs"))

    def regressors(self, trials: Trials, **values: ArrayLike) -> pd.DataFrame:
        """Return the table of `Fit.regressors`, at parameters given as for `log_likelihood`."""
        return build_regressor_table(trials, self._replay(trials, values, "regressors"))

    def check_complete(self, names: Collection[str]) -> None:
        """Raise a ValueError unless `names` and the fixed parameters are all the parameters."""
        self._agent.check_names([*self.fixed_values, *names])

    def build_inputs(
        self, task: Task, n_subjects: int, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Draw the parameters that are not in `given` from the hierarchical prior."""
        agent = self._agent.bind_to_task(task)
        games = task.build_game_table(n_subjects)

        def select_columns(names: Sequence[str]) -> pd.DataFrame:
            if missing := [name for name in names if name not in games]:
                raise ValueError(
                    f"A formula uses the column {missing[0]!r}, which the task does not have. "
                    "Pass that parameter's values to simulate()."
                )
            return games[list(names)]

        settings = self.scale_settings(agent, task.get_typical_outcomes())
        return self._draw_inputs(agent, settings, games, select_columns, given, rng)

    def build_design_inputs(
        self, design: StudyDesign, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Draw the parameters that are not in `given` from the prior for `design`."""
        trials = design.trials
        agent = design.bind_agent(self._agent)
        scale_source = design.draw_typical_trials() if design.schedule.is_replacement else trials
        outcomes = scale_source.codes.seen.outcome
        settings = self.scale_settings(agent, outcomes, trials.codes.covariates)
        return self._draw_inputs(agent, settings, trials.games, trials.by_game, given, rng)

    def list_formula_columns(self) -> list[str]:
        """List the columns that the parameters' formulas name."""
        formulas = [
            Formula.parse(setting.formula)
            for setting in self._settings.values()
            if isinstance(setting, ParameterSpecification)
            and setting.formula not in (AUTO, UNPOOLED)
        ]
        return [name for item in formulas for name in (*item.columns, *item.subtracted_columns)]

    def _draw_inputs(
        self,
        agent: Agent,
        settings: Mapping[str, ParameterSpecification | float],
        games: pd.DataFrame,
        select_columns: Callable[[Sequence[str]], pd.DataFrame],
        given: Mapping[str, FloatArray],
        rng: np.random.Generator,
    ) -> SimulationInputs:
        remaining = {name: setting for name, setting in settings.items() if name not in given}
        hierarchy = Hierarchy.from_settings(
            remaining, games, select_columns, self._correlation_options
        )
        prior_draws = draw_prior(hierarchy, rng, 1)
        values = {name: draws[0, hierarchy.game_cell] for name, draws in prior_draws.items()}
        for name, value in given.items():
            values[name] = agent.get_parameter(name).check_values(value)
        return SimulationInputs(agent, {name: values[name] for name in agent.parameters}, {})

    def _build_free_hierarchy(self, trials: Trials) -> Hierarchy:
        """Return `hierarchy`, or raise a ValueError if it has no free parameter."""
        hierarchy = self.hierarchy(trials)
        if not hierarchy.predictors:
            raise ValueError(
                "Every parameter is fixed. Use log_likelihood(), or give a parameter a formula."
            )
        return hierarchy

    def _build_probe_settings(
        self, agent: Agent, trials: Trials, values: Mapping[str, Variable | ArrayLike]
    ) -> ParameterSettings:
        """Return the settings under which to verify the rules of `log_likelihood_tensor`.

        The caller's priors are unknown, so a PyTensor variable is probed under this model's.
        """
        outcomes = trials.codes.seen.outcome
        settings: dict[str, Any] = self.scale_settings(agent, outcomes, trials.codes.covariates)
        for name, value in values.items():
            if not isinstance(value, Variable):
                settings[name] = value
            elif not isinstance(settings[name], ParameterSpecification):
                default = ParameterSpecification(agent.get_parameter(name), "1", {})
                settings[name] = default.scale_to_outcomes(
                    agent.measure_outcome_scale(outcomes), agent.policy.needs_positive_values
                )
        return settings

    def _fit_point(
        self, method: EstimationMethod, trials: Trials, starts: int | None, cores: int | None
    ) -> PointFit:
        if starts is not None:
            check_count("starts", starts, 1)
        hierarchy = self._build_free_hierarchy(trials)
        agent = self._agent.bind_to_trials(trials)
        estimator = PointEstimator(method, agent, hierarchy, starts, count_cores(cores))
        settings = get_settings(hierarchy)
        verify_rules(agent, trials, settings)
        with diagnose_numerical_failure(agent, trials, settings):
            fit = PointFit(trials, estimator, estimator.maximize(trials))
        if agent.is_user_defined or not np.isfinite(fit.log_likelihood):
            check_estimates(agent, trials, settings, fit.values)
        return fit

    def _replay(
        self, trials: Trials, values: Mapping[str, ArrayLike], output: ReplayOutput
    ) -> Mapping[str, FloatArray]:
        check_trials(trials)
        return replay_trials(self._agent, trials, {**self.fixed_values, **values}, output)


def _resolve_game_cells(trials: Trials, cells: ArrayLike | None) -> IntArray:
    """Return the validated argument `cells` of `Model.log_likelihood_tensor`, or its default."""
    subject_index = pd.Index(trials.subjects).get_indexer(pd.Index(trials.games["subject"]))
    game_cell = np.asarray(subject_index if cells is None else cells)
    distinct = np.unique(game_cell)
    if game_cell.shape != subject_index.shape or not np.array_equal(distinct, range(len(distinct))):
        raise ValueError(
            f"cells needs an index for each of the {len(subject_index)} rows of trials.games, "
            "and must use each of 0, 1, 2, ... up to its maximum."
        )
    return game_cell.astype(np.int64)
