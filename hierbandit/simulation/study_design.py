"""The design of a recorded or planned study: what its simulations keep, and their schedule."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.data.codes import CHANNELS, ObservedOutcomes
from hierbandit.data.columns import build_column_error, find_column
from hierbandit.data.position_columns import has_explicit_positions
from hierbandit.simulation.resampling import cycle_games, cycle_subjects
from hierbandit.simulation.stale_columns import find_stale_columns, repeats_payoffs
from hierbandit.tasks.schedules import Schedule, ScheduleArgument, read_schedule
from hierbandit.tasks.task import Task


@dataclass(frozen=True, eq=False)
class StudyDesign:
    """Trials without stale columns, and a schedule for their rows.

    A simulation replaces the free choices and all outcomes of ``trials``, and keeps the rest.
    """

    trials: Trials
    schedule: Schedule

    @classmethod
    def from_trials(
        cls,
        trials: Trials,
        schedule: Schedule,
        covariates: Collection[str] = (),
        keep_columns: str | Iterable[str] = (),
    ) -> "StudyDesign":
        """Drop the `find_stale_columns` of ``trials``, except for the user's ``keep_columns``."""
        kept = {"choice", "simulated", *CHANNELS[: 1 + trials.has_losses]}
        kept.update(_resolve_kept_columns(trials, keep_columns))
        stale = [
            name for name in find_stale_columns(trials, schedule, covariates) if name not in kept
        ]
        payoff_columns = trials.payoff_columns if repeats_payoffs(trials, schedule) else ()
        frame = trials.frame.drop(columns=stale)
        return cls(replace(trials, frame=frame, payoff_columns=payoff_columns), schedule)

    @property
    def conditions(self) -> tuple[Hashable, ...]:
        """The conditions' labels; empty if there are none."""
        return self.trials.conditions

    def bind_agent(self, agent: Agent) -> Agent:
        """Return ``agent`` for the schedule's outcomes; the recorded ones may be placeholders."""
        typical_trials = self.draw_typical_trials()
        try:
            return agent.bind_to_trials(typical_trials)
        except ValueError as error:
            raise ValueError(f"In a simulation of these trials and schedule: {error}") from None

    def draw_typical_trials(self) -> Trials:
        """Return ``trials`` with a fixed sample of the schedule's outcomes as ``codes.seen``."""
        trials = self.trials
        outcomes = self.schedule.draw(np.random.default_rng(0)).outcomes
        has_feedback = np.isin(np.arange(len(trials)), trials.codes.seen.row)
        rows, positions = np.nonzero(np.isfinite(outcomes).all(axis=1) & has_feedback[:, None])
        arms = trials.choice_sets.arm[rows, positions]
        seen = ObservedOutcomes(rows, arms, outcomes[rows, :, positions])
        return replace(trials, codes=replace(trials.codes, seen=seen))


def plan_design(
    trials: Trials,
    schedule: Task | ScheduleArgument | None,
    loss_schedule: ScheduleArgument | None,
    keep_columns: str | Iterable[str],
    formula_columns: Iterable[str],
    subject_count: int | None = None,
    game_count: int | None = None,
) -> StudyDesign:
    """Return the design of a new study like ``trials``, whose schedule may be another one.

    The ``formula_columns`` that ``trials`` has are kept. ``subject_count`` and ``game_count`` are
    passed to `cycle_subjects` and `cycle_games`, unless they are None.
    """
    matches = (find_column(name, list(trials.frame.columns)) for name in formula_columns)
    kept_columns = [*_resolve_kept_columns(trials, keep_columns), *filter(None, matches)]
    source_schedule = read_schedule(trials, schedule, loss_schedule, is_recorded=False)
    # Raises if only the means are known.
    source_schedule.draw(np.random.default_rng(0))
    # Stale columns are dropped first, since any column looks like design in repeated subjects.
    design = StudyDesign.from_trials(trials, source_schedule, keep_columns=kept_columns)
    frame = design.trials.frame.assign(**_build_offer_columns(design.trials))
    planned = replace(design.trials, frame=frame, dropped=0, excluded=(), citation="")
    if subject_count is not None:
        planned = cycle_subjects(planned, subject_count)
    if game_count is not None:
        planned = cycle_games(planned, game_count)
    return StudyDesign(planned, read_schedule(planned, schedule, loss_schedule, is_recorded=False))


def check_no_design_arguments(
    schedule: object, loss_schedule: object, keep_columns: str | Iterable[str]
) -> None:
    """Raise a ValueError if an argument that applies to `Trials` is given with a `Task`."""
    if schedule is not None or loss_schedule is not None or list(keep_columns):
        raise ValueError(
            "schedule=, loss_schedule= and keep_columns= apply only to trials. A Task has its own "
            "rates, and no columns."
        )


def _build_offer_columns(trials: Trials) -> dict[str, pd.Series]:
    """Return the label at each position, if the frame lacks it. Agents' choices may not show it."""
    if has_explicit_positions(trials):
        return {}
    labels = pd.Series(trials.arms, dtype=trials.frame["choice"].dtype)
    return {
        f"offered_{position}": labels.reindex(arms).reset_index(drop=True)
        for position, arms in enumerate(trials.choice_sets.arm.T, start=1)
    }


def _resolve_kept_columns(trials: Trials, keep_columns: str | Iterable[str]) -> list[str]:
    available_columns = list(trials.frame.columns)
    kept_columns = []
    for name in [keep_columns] if isinstance(keep_columns, str) else keep_columns:
        column = find_column(name, available_columns)
        if column is None:
            raise build_column_error(name, available_columns, "Correct keep_columns=.")
        kept_columns.append(column)
    return kept_columns
