"""The simulated studies that recovery and power analyses generate and fit."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.validation import check_count
from hierbandit.agents.parameters import Parameter
from hierbandit.data import Trials
from hierbandit.mcmc.config import SamplerOptions
from hierbandit.model import Model
from hierbandit.results.fit import Fit
from hierbandit.simulation.simulator import (
    ParameterSetting,
    broadcast_to_cells,
    check_task,
    require_subject_count,
)
from hierbandit.simulation.study_design import StudyDesign, check_no_design_arguments, plan_design
from hierbandit.tasks.schedules import ScheduleArgument
from hierbandit.tasks.task import Task

CONDITION_SD_HINT = (
    "condition_sd=: the SD, on the link scale, of the subject-by-condition random effect. "
    "Subjects' effects then have an SD of sqrt(2) * condition_sd. fit.coefficients() of a pilot "
    "study estimates it as the SD of 1|subject:condition. condition_sd=0 gives every subject the "
    "same effect, which overstates power and recovery if real effects vary."
)
_SAMPLER_OPTION_NAMES = ("chains", "draws", "tune", "target_accept")
_SIMULATION_STREAM = 0
_SAMPLING_STREAM = 1


@dataclass(frozen=True)
class Population:
    """A normal distribution of subjects on a parameter's link scale, sampled for each replicate.

    Parameters
    ----------
    typical
        The population median on the natural scale: a number, or a dict by condition.
    sd, condition_sd
        The SDs of the subject and the subject-by-condition random effects, on the link scale.
        `condition_sd` is required if `typical` differs between conditions. Otherwise it defaults
        to 0: each subject has one value in all conditions.
    """

    typical: float | Mapping[Hashable, float] | FloatArray
    sd: float
    condition_sd: float | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.sd < np.inf and 0 <= (self.condition_sd or 0) < np.inf):
            raise ValueError(f"sd and condition_sd must be finite and at least 0, but got {self}.")
        if self.condition_sd is None and self._has_condition_effect():
            raise ValueError(
                f"typical={self.typical!r} differs between conditions, so hb.Population needs "
                f"{CONDITION_SD_HINT}"
            )

    def _has_condition_effect(self) -> bool:
        if isinstance(self.typical, Mapping):
            return any(not np.array_equal(*pair) for pair in pairwise(self.typical.values()))
        return np.ndim(self.typical) == 2 and bool(np.diff(self.typical).any())

    def draw_values(
        self,
        parameter: Parameter,
        conditions: Sequence[Hashable],
        subject_count: int,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Return values of `parameter` on the natural scale, by subject and condition."""
        medians = broadcast_to_cells(conditions, subject_count, parameter.name, self.typical)
        link_medians = parameter.to_link(parameter.check_values(medians))
        subject_effects = rng.normal(0, self.sd, (subject_count, 1))
        condition_effects = rng.normal(0, self.condition_sd or 0, link_medians.shape)
        random_effects = subject_effects + condition_effects
        return np.asarray(parameter.from_link(link_medians + random_effects))


type TrueValues = Mapping[str, ParameterSetting | Population]
"""The generating value or distribution of some parameters, by name."""


def prepare_design(
    models: Iterable[Model],
    task: Task | Trials,
    subject_count: int | None,
    schedule: Task | ScheduleArgument | None,
    loss_schedule: ScheduleArgument | None,
    keep_columns: str | Iterable[str],
    game_count: int | None = None,
) -> tuple[Task | StudyDesign, int]:
    """Return what every replicate simulates, and its number of subjects.

    An invalid schedule raises here, before any job is submitted. The design of trials keeps the
    columns in the formulas of all `models`.
    """
    if not isinstance(task, Trials):
        check_task(task)
        check_no_design_arguments(schedule, loss_schedule, keep_columns)
        sized_task = task if game_count is None else replace(task, n_games=game_count)
        return sized_task, require_subject_count(subject_count)
    models = list(models)
    formula_columns = [name for model in models for name in model.list_formula_columns()]
    design = plan_design(
        task, schedule, loss_schedule, keep_columns, formula_columns, subject_count, game_count
    )
    for model in models:
        design.bind_agent(model.agent)
    return design, len(design.trials.subjects)


@dataclass(frozen=True, eq=False)
class Study:
    """One replicate. Parameters that `truth` omits are drawn from the prior of `model`.

    `seed` is the user's seed, followed by the integers that identify the replicate.
    """

    model: Model
    task: Task | StudyDesign
    subject_count: int
    truth: TrueValues
    sampler: Mapping[str, Any]
    seed: tuple[int, ...]

    def __post_init__(self) -> None:
        check_count("n_subjects", self.subject_count, 1)
        check_count("seed", self.seed[0], 0)
        for name in self.sampler:
            if name not in _SAMPLER_OPTION_NAMES:
                raise ValueError(f"sampler takes {', '.join(_SAMPLER_OPTION_NAMES)}, not {name!r}.")
        # These calls raise on invalid values and unknown parameters, before any job is submitted.
        options: dict[str, Any] = {name: self.sampler.get(name) for name in _SAMPLER_OPTION_NAMES}
        SamplerOptions(**options, cores=1, seed=0)
        for name in self.truth:
            self.model.agent.get_parameter(name)

    def simulate_trials(self) -> Trials:
        """Draw the true parameters, and simulate the study's trials."""
        rng = np.random.default_rng([*self.seed, _SIMULATION_STREAM])
        agent = self.model.agent
        values: dict[str, Any] = {}
        # The agent's order makes the draws independent of the order of the keys of `truth`.
        for name in agent.parameters:
            if name not in self.truth:
                continue
            value = self.truth[name]
            if isinstance(value, Population):
                parameter = agent.get_parameter(name)
                value = value.draw_values(parameter, self.task.conditions, self.subject_count, rng)
            values[name] = value
        seed = int(rng.integers(2**31))
        if isinstance(self.task, StudyDesign):
            return self.model.simulate_design(self.task, seed, values)
        return self.model.simulate(self.task, self.subject_count, seed=seed, **values)

    def fit_model(self, model: Model, trials: Trials) -> Fit:
        """Fit `model` to `trials` on one core, without a progress bar."""
        seed = int(np.random.default_rng([*self.seed, _SAMPLING_STREAM]).integers(2**31))
        return model.fit(trials, cores=1, seed=seed, progressbar=False, **self.sampler)
