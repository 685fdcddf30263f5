"""Validated trials, as a tidy DataFrame and as numeric arrays for the likelihood."""

import hashlib
import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray
from hierbandit._utils.result_labels import SIMULATED, mark_table
from hierbandit.data.choice_sets import ChoiceSets
from hierbandit.data.codes import Codes
from hierbandit.data.columns import find_column, get_role_names, resolve_verbatim
from hierbandit.data.exclusion import resolve_subjects
from hierbandit.data.formatting import format_trials
from hierbandit.data.game_covariates import extract_game_covariate
from hierbandit.data.origin import Origin
from hierbandit.data.parsing.covariates import join_subject_table, load_subject_table
from hierbandit.data.readers.sources import Source

# The row arrays that the fingerprint hashes by value, without their names.
_REQUIRED_ARRAYS = ("game", "time", "arm", "reward", "scored")
# The row arrays that only simulations read.
_SCHEDULE_ARRAYS = ("payoffs", "expected_outcomes")


class Exclusion(NamedTuple):
    """An excluded subject, the reason for the exclusion, and the number of rows removed."""

    subject: Hashable
    reason: str
    trials: int


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """Validated bandit trials, as returned by `read_trials`.

    Models read `codes`, so editing `frame` does not change the choices that they are fitted to.
    To change the data, pass an edited copy of `frame` to `read_trials`.

    Attributes
    ----------
    frame : DataFrame
        The rows in their original order. The columns are subject, (condition,) game, trial,
        (context,) choice, reward, (loss,) (forced,) and then all others.
    arms : tuple
        The arms' labels. With contexts, a label denotes another arm in each context.
    games : DataFrame
        One row for each game, sorted by its columns: subject, (condition,) game.
    codes : Codes
        The rows of `frame` as arrays.
    origin : Origin
        The file line or index label of each row, for error messages.
    dropped : int
        The number of source rows that ``where=`` dropped.
    excluded : tuple
        The subjects that `exclude` removed; `exclusions` has the same records as a DataFrame.
    citation : str
        The citation of a published study.
    verbatim_columns : tuple
        The columns named in ``verbatim=``, whose labels and numbers `by_game` does not validate.
    contexts : tuple
        The contexts' labels; empty if there are none.
    input_columns : tuple
        The columns of `frame` that hold the offers, contexts, covariates and scored rows.
    payoff_columns : tuple
        The columns of `frame` that hold the payoffs.
    outcome_columns : tuple
        The columns of `frame` that hold each arm's observed outcomes.
    """

    frame: pd.DataFrame
    arms: tuple[Hashable, ...]
    games: pd.DataFrame
    codes: Codes
    origin: Origin
    dropped: int = 0
    excluded: tuple[Exclusion, ...] = ()
    citation: str = ""
    verbatim_columns: tuple[str, ...] = ()
    contexts: tuple[Hashable, ...] = ()
    input_columns: tuple[str, ...] = ()
    payoff_columns: tuple[str, ...] = ()
    outcome_columns: tuple[str, ...] = ()

    @cached_property
    def subjects(self) -> tuple[Hashable, ...]:
        """The subjects' labels, in natural order."""
        return tuple(self.games["subject"].drop_duplicates())

    @cached_property
    def conditions(self) -> tuple[Hashable, ...]:
        """The conditions' labels; empty if there are none."""
        return tuple(self.games["condition"].cat.categories) if "condition" in self.games else ()

    @cached_property
    def choice_sets(self) -> ChoiceSets:
        """The arms that each row offers, and those that each game holds."""
        return ChoiceSets.from_codes(self.codes, len(self.arms))

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the likelihood's data, invariant to row order and extra columns."""
        codes = self.codes
        labels = [column.astype(str).tolist() for _, column in self.games.items()]
        digest = hashlib.sha256(json.dumps([len(self.arms), labels]).encode())
        order = np.lexsort((codes.time, codes.game))
        arrays = codes.get_row_arrays()
        input_names = sorted(arrays.keys() - {*_REQUIRED_ARRAYS, *_SCHEDULE_ARRAYS})
        for name in (*_REQUIRED_ARRAYS, *input_names):
            if name in input_names:
                digest.update(name.encode())
            # Canonicalize NaNs and signed zeros, so that equal values have equal bytes.
            values = arrays[name][order].astype("<f8") + 0.0
            digest.update(np.where(np.isnan(values), np.inf, values).tobytes())
        if self.has_losses or self.has_full_feedback:
            row, arm, outcome = codes.seen
            events = np.column_stack([codes.game[row], codes.time[row], arm, outcome + 0.0])
            digest.update(events[np.lexsort(events.T[:3])].astype("<f8").tobytes())
        return digest.hexdigest()

    @property
    def has_losses(self) -> bool:
        """Whether outcomes have a loss channel in addition to the reward."""
        return bool(self.codes.seen.outcome.shape[1] == 2)

    @property
    def has_full_feedback(self) -> bool:
        """Whether the outcome of an unchosen arm was observed on any trial."""
        return bool((self.codes.seen.arm != self.codes.arm[self.codes.seen.row]).any())

    @property
    def simulated(self) -> bool:
        """Whether a column ``simulated`` is true in every row."""
        column = find_column("simulated", list(self.frame.columns))
        return column is not None and bool(self.frame[column].isin([True, 1]).all())

    @property
    def warning_labels(self) -> tuple[str, ...]:
        """The warning labels to attach to every result computed from these trials."""
        return (SIMULATED,) if self.simulated else ()

    @property
    def exclusions(self) -> pd.DataFrame:
        """Each excluded ``subject``, with the ``reason`` and the number of ``trials`` removed."""
        return pd.DataFrame(list(self.excluded), columns=list(Exclusion._fields))

    def join(
        self, subjects: Source, subject: str | None = None, *, verbatim: str | Sequence[str] = ()
    ) -> "Trials":
        """Return these trials with the columns of a subject table added, for use in formulas.

        Parameters
        ----------
        subjects : DataFrame or path
            One row per subject or, if it has a column ``condition`` or ``game``, per combination
            of those keys. Every subject of the trials needs a row; other rows are ignored.
        subject : str, optional
            The table's ID column, if it is not named ``subject``.
        verbatim : str or list, optional
            The table's columns whose labels and numbers are not validated, as for `read_trials`.
        """
        names = get_role_names("subject") if subject is None else [subject]
        (table,) = resolve_verbatim(verbatim, load_subject_table(subjects, names))
        return replace(
            self,
            frame=join_subject_table(self.frame, table, names),
            verbatim_columns=(*self.verbatim_columns, *table.verbatim_columns),
        )

    def quality(self) -> pd.DataFrame:
        """Return model-free data-quality statistics, with one row per subject.

        Returns
        -------
        DataFrame
            ``trials`` is the number of trials, and ``missed`` the fraction missed. ``top_arm``,
            ``stay`` and ``best_so_far`` are the fractions of free choices that selected the most
            frequent arm, the previous arm of the context (if offered), and an offered arm with the
            highest running mean outcome in the game; ``chance`` is the chance level of
            ``best_so_far``. With ``available=``, ``top_position`` is the fraction that selected the
            most frequent position. ``one_arm`` is true if ``top_arm`` or ``top_position`` is at
            least 0.95. ``at_chance`` is true if neither ``best_so_far`` nor the correlation of
            staying with the previous outcome exceeds chance at p < 0.025.
        """
        # Imported here because SciPy is slow to import.
        from hierbandit.data.quality import compute_quality_table

        subject_index, subjects = pd.factorize(self.games["subject"])
        table = compute_quality_table(self.codes, self.choice_sets, subject_index)
        return mark_table(table.set_axis(subjects.rename("subject")), self)

    def exclude(self, subjects: object, reason: str) -> "Trials":
        """Return these trials without `subjects`. Every fit records the exclusion.

        Parameters
        ----------
        subjects
            An ID, a list of IDs, or a boolean mask by subject such as ``quality()["one_arm"]``.
        reason : str
            The exclusion criterion, worded for a methods section.
        """
        if not (isinstance(reason, str) and reason.strip()):
            raise ValueError(
                f"reason={reason!r} must be a non-empty string, as in "
                "trials.exclude([3, 7], 'fell asleep')."
            )
        previously_excluded = [exclusion.subject for exclusion in self.excluded]
        excluded_ids = resolve_subjects(subjects, self.subjects, previously_excluded)
        game_mask = ~self.games["subject"].astype(str).isin(excluded_ids).to_numpy()
        if not game_mask.any():
            raise ValueError("subjects= would exclude every subject. At least one must remain.")
        row_counts = self.frame["subject"].value_counts().to_dict()
        new_exclusions = [
            Exclusion(subject, reason, int(row_counts[subject]))
            for subject in self.subjects
            if str(subject) in excluded_ids
        ]
        return replace(self.select_games(game_mask), excluded=(*self.excluded, *new_exclusions))

    def select_games(self, game_mask: BoolArray) -> "Trials":
        """Return the trials of the `games` where `game_mask` is true. `arms` is unchanged."""
        row_mask = game_mask[self.codes.game]
        frame = self.frame[row_mask].reset_index(drop=True)
        games = self.games[game_mask].reset_index(drop=True)
        if self.conditions:
            for table in (frame, games):
                table["condition"] = table["condition"].cat.remove_unused_categories()
        return replace(
            self,
            frame=frame,
            games=games,
            codes=self.codes.select_games(game_mask),
            origin=self.origin.select_rows(row_mask),
        )

    def by_game(self, columns: Sequence[str]) -> pd.DataFrame:
        """Return one value per game for each of `columns`.

        Parameters
        ----------
        columns : sequence of str
            Columns of `frame`, such as the variables of a formula.

        Returns
        -------
        DataFrame
            These columns, with the rows of `games`.

        Raises
        ------
        ValueError
            If a column is unknown, has a missing value, mixes numbers with other text, has two
            spellings of a label or a sentinel such as -999, or changes within a game.
        """
        names = [columns] if isinstance(columns, str) else columns
        _, first_rows = np.unique(self.codes.game, return_index=True)
        values = {name: extract_game_covariate(self, name, first_rows) for name in names}
        return pd.DataFrame(values, index=self.games.index)

    def restrict_scoring(self, row_mask: BoolArray) -> "Trials":
        """Return these trials scored only where `row_mask` is true. Agents learn from all rows."""
        scored = self.codes.scored & row_mask
        unscored = self.codes.free & ~scored
        codes = replace(self.codes, scored=scored, unscored=unscored if unscored.any() else None)
        return replace(self, codes=codes)

    def describe_row(self, row: int) -> str:
        """Return the source location, subject and game of `row`, for an error message."""
        (game,) = self.games.iloc[[self.codes.game[row]]].to_dict("records")
        labels = ", ".join(f"{role} {label!r}" for role, label in game.items())
        return f"{self.origin.describe_row(row)} ({labels})"

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return format_trials(self)


def check_trials(trials: object) -> None:
    """Raise a TypeError unless `trials` is a `Trials` instance."""
    if not isinstance(trials, Trials):
        raise TypeError(
            f"Expected trials, but got a {type(trials).__name__}. Call hb.read_trials() first."
        )
