"""Parse the choice column into arm indexes and missed trials."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from hierbandit._utils.frames import find_first
from hierbandit._utils.text import format_values
from hierbandit.data.labels import Labels, parse_integer_label
from hierbandit.data.table import Table
from hierbandit.data.validation import normalize_spelling
from hierbandit.data.values import NULL_STRINGS

# The limits on the arms of one trial, and on the labels of a study that has ``available=``.
MAX_ARMS = 100
MAX_LABELS = 100_000

_DEFAULT_MISSED_STRINGS = NULL_STRINGS | {"noresponse", "timeout"}
# The limit on distinct cells per label before canonicalization, which merges "1", "1.0" and " 1".
_MAX_SPELLINGS_PER_LABEL = 10


@dataclass(frozen=True)
class ArmVocabulary:
    """The rules by which cells denote arms.

    Attributes
    ----------
    declared_arms
        Each label of ``arms=`` by its canonical form, or None.
    missed_labels
        The labels of ``missed=``.
    label_limit
        The largest number of distinct labels.
    """

    declared_arms: dict[Hashable, Hashable] | None
    missed_labels: list[Hashable]
    label_limit: int

    @classmethod
    def from_arguments(
        cls,
        arms: Iterable[Hashable] | None,
        missed: Hashable | Iterable[Hashable],
        *,
        has_offers: bool,
    ) -> "ArmVocabulary":
        """Validate the `read_trials` arguments. `has_offers` is whether ``available=`` is set."""
        limit = MAX_LABELS if has_offers else MAX_ARMS
        declared_arms = None if arms is None else _parse_arms_argument(arms, limit)
        return cls(declared_arms, list_labels(missed), limit)

    @cached_property
    def missed_spellings(self) -> set[str]:
        """The normalized spellings of `missed_labels`."""
        return {normalize_spelling(canonicalize_label(label)) for label in self.missed_labels}

    def parse_column(self, table: Table, column: str) -> Labels:
        """Return the canonical labels in `column`. A missed-trial code is null."""
        labels = Labels.from_series(table.cells[column])
        self._check_limit(table, column, labels, _MAX_SPELLINGS_PER_LABEL * self.label_limit)
        labels = labels.map(canonicalize_label).map(self.mask_missed)
        self._check_limit(table, column, labels, self.label_limit)
        return labels

    def index_declared_arms(self, table: Table, column: str, labels: Labels) -> Labels:
        """Return `labels` as indexes into ``arms=``, or raise for one that is not listed."""
        declared_arms = self.declared_arms or {}
        codes = labels.reindex(list(declared_arms)).codes
        table.raise_for_rows(
            (codes < 0) & (labels.codes >= 0),
            column,
            f"is not among arms=[{format_values(declared_arms.values())}]",
            "Add it to arms=, correct it, or list it in missed= if it marks a missed trial.",
        )
        return Labels(tuple(declared_arms.values()), codes)

    def check_missed_labels(self, table: Table, column: str, choices: Labels) -> None:
        """Raise if ``missed=`` matches no cell, so that one of `choices` may be the real code."""
        # With two labels, both are arms, so an unmatched code cannot be a typo for one of them.
        if not self.missed_labels or len(choices.values) <= 2:
            return
        labels = Labels.from_series(table.cells[column]).map(canonicalize_label)
        if self.missed_spellings.isdisjoint(map(normalize_spelling, labels.values)):
            raise ValueError(
                f"missed=[{format_values(self.missed_labels)}] matches nothing in column "
                f"{column!r}, whose values are {format_values(choices.values)}. Correct missed=, "
                "or list the arms in arms=."
            )

    def mask_missed(self, label: Hashable) -> Hashable:
        """Return the canonical `label`, or None if it is a missed-trial code."""
        is_default_code = _is_default_missed_code(label) and label not in (self.declared_arms or ())
        is_listed = normalize_spelling(label) in self.missed_spellings
        return None if is_default_code or is_listed else label

    def _check_limit(self, table: Table, column: str, labels: Labels, limit: int) -> None:
        if len(labels.values) <= limit:
            return
        hint = "Pass the column of chosen arms as choice=."
        if self.label_limit < MAX_LABELS:
            hint += " If each trial or game offers only some of the labels, pass available=."
        raise table.build_cell_error(
            column,
            find_first(labels.codes == self.label_limit),
            f"is one of {len(labels.values):,} distinct choices; the limit is "
            f"{self.label_limit:,} arms",
            hint,
        )


def read_choices(table: Table, column: str, vocabulary: ArmVocabulary) -> Labels:
    """Return the choices as indexes into the arms, with -1 for a missed trial."""
    choices = vocabulary.parse_column(table, column)
    if vocabulary.declared_arms is None:
        return choices.sort_naturally()
    return vocabulary.index_declared_arms(table, column, choices)


def find_arm(arms: Sequence[Hashable], label: Hashable) -> int | None:
    """Return the index of the arm whose canonical label equals that of `label`, or None.

    The time is linear in the number of arms. Use `find_arms` for many labels.
    """
    return find_arms(arms, [label])[0]


def find_arms(arms: Sequence[Hashable], labels: Iterable[Hashable]) -> list[int | None]:
    """Return the result of `find_arm` for each of `labels`."""
    index_by_label = {canonicalize_label(arm): index for index, arm in enumerate(arms)}
    return [index_by_label.get(canonicalize_label(label)) for label in labels]


def canonicalize_label(label: Hashable) -> Hashable:
    """Map all spellings of a number or boolean, in a file or a DataFrame, to the same value."""
    label = parse_integer_label(label)
    if isinstance(label, str) and re.fullmatch(r"[+-]?[0-9]*[.,][0-9]+", label):
        return parse_integer_label(float(label.replace(",", ".")))
    if isinstance(label, str) and label.lower() in ("true", "false"):
        return label.lower() == "true"
    return label


def list_labels(labels: Hashable | Iterable[Hashable]) -> list[Hashable]:
    """Return an argument that is either one label or a collection of labels as a list."""
    if pd.api.types.is_list_like(labels):
        return list(cast(Iterable[Hashable], labels))
    return [cast(Hashable, labels)]


def _is_default_missed_code(label: Hashable) -> bool:
    return (
        isinstance(label, str)
        and re.sub(r"[\s_-]", "", label.casefold()) in _DEFAULT_MISSED_STRINGS
    )


def _parse_arms_argument(arms: Iterable[Hashable], limit: int) -> dict[Hashable, Hashable]:
    """Validate `arms`, and map each canonical label to the label as passed."""
    if not pd.api.types.is_list_like(arms, allow_sets=False):
        raise ValueError(f"arms={arms!r} is not a list. List every label, as in arms=[1, 2, 3].")
    labels = pd.Series(list(arms), dtype=object)
    declared_arms = {
        canonicalize_label(label): label.item() if isinstance(label, np.generic) else label
        for label in labels.dropna()
    }
    has_empty_or_duplicate = None in declared_arms or len(declared_arms) < len(labels)
    if has_empty_or_duplicate or not 2 <= len(declared_arms) <= limit:
        raise ValueError(
            f"arms=[{format_values(labels)}] must list 2 to {limit:,} unique, non-empty labels."
        )
    return declared_arms
