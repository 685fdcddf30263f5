"""`Simulator`: the interface through which agents play a `Task` or a study's own design."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hierbandit._utils.arrays import FloatArray
from hierbandit._utils.numerics import Values, check_float64
from hierbandit._utils.validation import check_count
from hierbandit.agents.trial_loop import BatchedAgent
from hierbandit.data import Trials
from hierbandit.data.origin import Origin
from hierbandit.simulation.design_simulator import DesignSimulator
from hierbandit.simulation.study_design import StudyDesign, check_no_design_arguments, plan_design
from hierbandit.simulation.task_simulation import SimulationResult, build_task_trials, simulate_task
from hierbandit.tasks.schedules import ScheduleArgument
from hierbandit.tasks.task import Task

type ParameterSetting = ArrayLike | Mapping[Any, ArrayLike]
"""A scalar, one value per subject, a dict of those by condition, or subjects by conditions."""


class SimulationInputs(NamedTuple):
    """An agent, its parameter values by game, and any lookup tables that it reads."""

    agent: BatchedAgent[Any]
    parameters: Mapping[str, FloatArray]
    lookup_tables: Values


class Simulator(ABC):
    """The base class of everything that can be simulated: models and baseline agents."""

    @abstractmethod
    def build_inputs(
        self, task: Task, n_subjects: int, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Return the agent and its values. ``given`` has the user's parameter values by game."""

    def build_design_inputs(
        self, design: StudyDesign, given: Mapping[str, FloatArray], rng: np.random.Generator
    ) -> SimulationInputs:
        """Like `build_inputs`, for the games of ``design``."""
        raise ValueError(
            f"{type(self).__name__} is solved for equally long games that offer every arm, so it "
            "plays only an hb.Task, not trials. Use a model, hb.RandomAgent() or "
            "hb.WinStayLoseShift()."
        )

    def check_complete(self, names: Collection[str]) -> None:  # noqa: B027
        """Raise a ValueError if a parameter that is not in ``names`` would be drawn at random."""

    def list_formula_columns(self) -> list[str]:
        """List the columns that the parameters' formulas name."""
        return []

    def simulate(
        self,
        task: Task | Trials,
        n_subjects: int | None = None,
        *,
        schedule: Task | ScheduleArgument | None = None,
        loss_schedule: ScheduleArgument | None = None,
        keep_columns: str | Iterable[str] = (),
        seed: int | None = None,
        **values: ParameterSetting,
    ) -> Trials:
        """Simulate agents on a task or on a study's design, and return trials labelled simulated.

        Parameters
        ----------
        task
            A `Task`, or the `Trials` of a recorded or planned study. Agents then get its offers,
            contexts, covariates and game lengths, and its forced, unscored, withheld and missed
            trials.
        n_subjects
            Required with a `Task`. A number other than that of the trials cycles through their
            subjects' designs, and labels the subjects from 1.
        schedule, loss_schedule, keep_columns
            For trials, as in `predictive_check`. The schedule need not be the recorded one.
        seed
            The random seed. The same seed gives the same trials.
        **values
            For any parameter, on the natural scale: a scalar, one value per subject, a dict of
            those by condition, or an array of subjects by conditions. A model draws its other
            parameters once from its hierarchical prior.

        Returns
        -------
        Trials
            Its ``frame`` also has each ``true_<parameter>``, the agent's ``choice_probability``
            on free trials and, under a `Task`, each ``rate_<arm>`` and any ``loss_rate_<arm>``.
        """
        if isinstance(task, Trials):
            formula_columns = self.list_formula_columns()
            design = plan_design(
                task, schedule, loss_schedule, keep_columns, formula_columns, n_subjects
            )
            return self.simulate_design(design, seed, values)
        check_task(task)
        check_no_design_arguments(schedule, loss_schedule, keep_columns)
        subject_count = require_subject_count(n_subjects)
        inputs, rates, result = self.simulate_arrays(task, subject_count, seed, values)
        return build_task_trials(task, subject_count, inputs.parameters, rates, result)

    def simulate_design(
        self, design: StudyDesign, seed: int | None, values: Mapping[str, ParameterSetting]
    ) -> Trials:
        """Like `simulate`, for a ``design`` from `plan_design`."""
        check_float64()
        rng = np.random.default_rng(seed)
        given = {
            name: _broadcast_to_study(design.trials, name, value) for name, value in values.items()
        }
        inputs = self.build_design_inputs(design, given, rng)
        simulator = DesignSimulator(inputs.agent, design, records_probability=True)
        trials = simulator.simulate_trials(inputs.parameters, list(inputs.parameters), rng)
        return replace(trials, origin=Origin.from_labels(trials.frame.index, None))

    def simulate_arrays(
        self, task: Task, n_subjects: int, seed: int | None, values: Mapping[str, ParameterSetting]
    ) -> tuple[SimulationInputs, FloatArray, SimulationResult]:
        """Like `simulate`, but return the inputs, the rates of `Task.draw_rates` and the result."""
        check_task(task)
        check_count("n_subjects", n_subjects, 1)
        check_float64()
        rng = np.random.default_rng(seed)
        given = {
            name: broadcast_to_games(task, n_subjects, name, value)
            for name, value in values.items()
        }
        inputs = self.build_inputs(task, n_subjects, given, rng)
        agent_values = {**inputs.parameters, **inputs.lookup_tables}
        rates, result = simulate_task(inputs.agent, agent_values, task, n_subjects, rng)
        _check_probabilities(inputs, task, n_subjects, result.probability)
        return inputs, rates, result


def check_task(task: object) -> None:
    """Raise a TypeError unless ``task``, which is known not to be `Trials`, is a `Task`."""
    if not isinstance(task, Task):
        raise TypeError(
            "task must be an hb.Task, such as hb.Task.guo_yu(), or the result of "
            f"hb.read_trials(), but got a {type(task).__name__}."
        )


def require_subject_count(n_subjects: int | None) -> int:
    """Return the argument ``n_subjects`` that accompanies a `Task`, or raise a TypeError."""
    if n_subjects is None:
        raise TypeError("A Task has no subjects, so n_subjects= is required.")
    return n_subjects


def broadcast_to_games(
    task: Task, n_subjects: int, name: str, value: ParameterSetting
) -> FloatArray:
    """Broadcast the ``value`` of the parameter ``name`` to the rows of `Task.build_game_table`."""
    return np.repeat(broadcast_to_cells(task.conditions, n_subjects, name, value), task.n_games)


def broadcast_to_cells(
    conditions: Sequence[Hashable], n_subjects: int, name: str, value: ParameterSetting
) -> FloatArray:
    """Broadcast the ``value`` of the parameter ``name`` to subjects by conditions (at least 1)."""
    shape = (n_subjects, max(len(conditions), 1))
    if isinstance(value, Mapping):
        if set(value) != set(conditions):
            raise ValueError(
                f"{name} is given for {list(value)}, but the task's conditions are "
                f"{list(conditions)}. Give one entry for each condition."
            )
        if any(np.shape(entry) not in {(), (n_subjects,)} for entry in value.values()):
            raise ValueError(
                f"For each condition, {name} must be a scalar, or have one value for each of the "
                f"{n_subjects} subjects."
            )
        value = np.column_stack(
            [np.broadcast_to(value[condition], n_subjects) for condition in conditions]
        )
    array = np.asarray(value, dtype=float)
    if array.shape not in {(), (n_subjects,), shape}:
        raise ValueError(
            f"{name} has the shape {array.shape}. Give a scalar, one value for each of the "
            f"{n_subjects} subjects, a dict by condition, or an array of the shape {shape}."
        )
    if array.ndim == 1:
        array = array[:, None]
    return np.broadcast_to(array, shape)


def _broadcast_to_study(trials: Trials, name: str, value: ParameterSetting) -> FloatArray:
    """Broadcast the ``value`` of the parameter ``name`` to the rows of ``trials.games``."""
    by_cell = broadcast_to_cells(trials.conditions, len(trials.subjects), name, value)
    subject = pd.factorize(trials.games["subject"])[0]
    condition = trials.games["condition"].cat.codes.to_numpy() if trials.conditions else 0
    return np.asarray(by_cell[subject, condition])


def _check_probabilities(
    inputs: SimulationInputs, task: Task, n_subjects: int, probability: FloatArray
) -> None:
    """Raise a ValueError unless each choice, by trial and game, has a positive probability."""
    invalid = np.argwhere(~(np.isfinite(probability) & (probability > 0)).T)
    if not len(invalid):
        return
    game, trial = invalid[0]
    (labels,) = task.build_game_table(n_subjects).iloc[[game]].to_dict("records")
    location = ", ".join(f"{role} {label!r}" for role, label in labels.items())
    values = ", ".join(f"{name} = {value[game]:.3g}" for name, value in inputs.parameters.items())
    raise ValueError(
        f"{inputs.agent} has no finite log probability for trial {trial + 1} ({location}), at "
        f"{values}. Check the rule for a log, root, division or index that is undefined there."
    )
