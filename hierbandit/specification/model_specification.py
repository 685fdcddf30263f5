"""A model's specification: its rules, and each parameter's formula, link and priors."""

from collections.abc import Mapping
from copy import deepcopy
from numbers import Real
from typing import Any, Self

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.agent import Agent
from hierbandit.agents.learners import Learner
from hierbandit.agents.outcome_encoding import OutcomeScale
from hierbandit.agents.parameters import Link
from hierbandit.agents.policies import Policy
from hierbandit.data import Trials
from hierbandit.data.trials import check_trials
from hierbandit.specification.correlations import Correlate
from hierbandit.specification.description import describe_model
from hierbandit.specification.formulas import AUTO, UNPOOLED, Formula
from hierbandit.specification.hierarchy import CorrelationOptions, Hierarchy
from hierbandit.specification.parameter_specification import (
    GENERAL_PRIORS,
    ParameterSpecification,
    specify_parameter,
)


class ModelSpecification:
    """The declarative part of `Model`, which documents the arguments."""

    def __init__(
        self,
        learner: Learner[Any],
        policy: Policy,
        *,
        priors: Mapping[str, Mapping[str, str]] | None = None,
        links: Mapping[str, Link] | None = None,
        correlate: Correlate | None = None,
        lkj: float = 1,
        citation: str = "",
        **parameters: float | str,
    ) -> None:
        agent = Agent(learner, policy)
        priors = priors or {}
        links = links or {}
        for name in (*parameters, *priors, *links):
            agent.get_parameter(name)  # Raises for an unknown name.
        if correlate not in (None, "parameters", "conditions", "all"):
            raise ValueError(
                f"correlate must be 'parameters', 'conditions' or 'all', not {correlate!r}."
            )
        if not (isinstance(lkj, Real) and 0 < float(lkj) < np.inf):
            raise ValueError(f"lkj must be a number above 0, not {lkj!r}.")
        self._agent: Agent = agent
        self._correlation_options: CorrelationOptions = CorrelationOptions(
            correlate, lkj, policy.gain
        )
        self._settings: dict[str, ParameterSpecification | float] = {
            name: specify_parameter(
                parameter,
                parameters.get(name),
                priors.get(name, {}),
                links.get(name),
                name == policy.gain,
            )
            for name, parameter in agent.parameters.items()
        }
        self._arguments: dict[str, Any] = {
            "learner": learner,
            "policy": policy,
            "priors": {name: dict(term_priors) for name, term_priors in priors.items()},
            "links": dict(links),
            "correlate": correlate,
            "lkj": lkj,
            "citation": citation,
            **{name: self.fixed_values.get(name, value) for name, value in parameters.items()},
        }

    @property
    def agent(self) -> Agent:
        """The learner and the policy."""
        return self._agent

    @property
    def arguments(self) -> dict[str, Any]:
        """A copy of the keyword arguments that construct this model."""
        return deepcopy(self._arguments)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other arguments. ``priors`` and ``links`` merge with the model's."""
        arguments = self.arguments
        priors, links = arguments["priors"], arguments["links"]
        new_priors, new_links = changes.pop("priors", {}), changes.pop("links", {})
        agent = Agent(*(changes.get(role, arguments[role]) for role in ("learner", "policy")))
        for name in self._settings.keys() - agent.parameters.keys():
            for by_parameter in (arguments, priors, links):
                by_parameter.pop(name, None)
        # The priors of a parameter that becomes fixed, or gets another link, no longer apply.
        newly_fixed = [
            name for name in agent.parameters if not isinstance(changes.get(name, ""), str)
        ]
        relinked = [name for name, link in new_links.items() if link != links.get(name)]
        for name in (*newly_fixed, *relinked):
            priors.pop(name, None)
        for name, term_priors in new_priors.items():
            priors[name] = {**priors.get(name, {}), **term_priors}
        links.update(new_links)
        return type(self)(**arguments | changes)

    def with_formula(self, name: str, formula: str) -> Self:
        """Return a copy with `formula` for the parameter `name`, without its per-term priors."""
        arguments: dict[str, Any] = self.arguments | {name: formula}
        priors = arguments["priors"].get(name, {})
        arguments["priors"][name] = {key: priors[key] for key in GENERAL_PRIORS if key in priors}
        return type(self)(**arguments)

    def unpooled(self) -> Self:
        """Return a copy with ``"unpooled"`` for every parameter that varies by subject."""
        model = self.replace(correlate=None)
        for name, setting in self._settings.items():
            if not isinstance(setting, ParameterSpecification):
                continue
            formula = setting.formula
            if formula in (AUTO, UNPOOLED) or "subject" in Formula.parse(formula).columns:
                model = model.with_formula(name, UNPOOLED)
        return model

    def hierarchy(self, trials: Trials) -> Hierarchy:
        """Return the formulas resolved against `trials`: cells, design matrices and priors."""
        check_trials(trials)
        agent = self._agent.bind_to_trials(trials)
        settings = self.scale_settings(agent, trials.codes.seen.outcome, trials.codes.covariates)
        hierarchy = Hierarchy.from_settings(
            settings, trials.games, trials.by_game, self._correlation_options
        )
        correlate = self._correlation_options.correlate
        if correlate and not hierarchy.correlations.pairs:
            raise ValueError(
                f"correlate={correlate!r} has nothing to correlate. It needs several subjects, and "
                "either (1 | subject) in the formulas of two parameters, or two conditions per "
                "subject: pass the session's column to read_trials() as condition=."
            )
        return hierarchy

    def describe(self, trials: Trials) -> str:
        """Return the formulas and priors resolved against `trials`, term by term."""
        hierarchy = self.hierarchy(trials)
        return self.describe_hierarchy(self._agent.bind_to_trials(trials), hierarchy)

    def describe_hierarchy(self, agent: Agent, hierarchy: Hierarchy) -> str:
        """Return the text of `describe`, given the bound `agent` and the `hierarchy`."""
        return describe_model(agent, self._settings, self._arguments, hierarchy)

    def __repr__(self) -> str:
        return describe_model(self._agent, self._settings, self._arguments, None)

    @property
    def fixed_values(self) -> dict[str, Any]:
        """The value of each fixed parameter."""
        return {
            name: setting
            for name, setting in self._settings.items()
            if not isinstance(setting, ParameterSpecification)
        }

    def scale_settings(
        self, agent: Agent, outcomes: FloatArray, covariates: Mapping[str, FloatArray] | None = None
    ) -> dict[str, ParameterSpecification | float]:
        """Return each parameter's setting, with defaults scaled to `outcomes` or `covariates`."""
        scales: dict[str | None, OutcomeScale] = {None: agent.measure_outcome_scale(outcomes)}
        for name, values in (covariates or {}).items():
            scales[name] = OutcomeScale.from_outcomes(values[~np.isnan(values)])
        settings = dict(self._settings)
        for name, setting in self._settings.items():
            if isinstance(setting, ParameterSpecification):
                scale = scales.get(setting.parameter.covariate, OutcomeScale())
                settings[name] = setting.scale_to_outcomes(
                    scale, agent.policy.needs_positive_values
                )
        return settings
