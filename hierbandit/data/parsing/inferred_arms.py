"""Run the checks that apply if neither ``arms=`` nor columns of offers state the arms."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hierbandit.data.labels import Labels
from hierbandit.data.parsing.arms import (
    check_arm_count,
    check_arm_labels,
    check_arm_outcomes,
    check_arm_sets,
    check_arm_spellings,
    check_set_members,
)
from hierbandit.data.parsing.choices import ArmVocabulary
from hierbandit.data.parsing.contexts import check_context_labels
from hierbandit.data.parsing.game_sets import check_label_cap, check_sets_are_joint
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.parsing.outcomes import Outcomes
from hierbandit.data.parsing.row_keys import RowKeys, index_game_contexts
from hierbandit.data.parsing.undeclared_offers import check_offer_columns, check_stimulus_columns
from hierbandit.data.table import Table


@dataclass(frozen=True, eq=False)
class InferredArms:
    """Arms that are inferred from the `choices` in `column` of `table`.

    `used_columns` are those that any argument names. `is_by_game` is whether
    ``available="game"`` is set, under which a label's frequency is no evidence against it.
    """

    table: Table
    column: str
    choices: Labels
    vocabulary: ArmVocabulary
    used_columns: Collection[str]
    is_by_game: bool

    def check_labels(self) -> None:
        """Raise for a label that is not an arm, or for undeclared columns of offers."""
        check_arm_count(self.column, self.choices)
        if self.is_by_game:
            check_arm_spellings(self.table, self.column, self.choices)
        else:
            # This check is first because the others suggest arms=, which would disable it.
            self._check_offer_columns(Offers(self.choices))
            check_arm_labels(self.table, self.column, self.choices)
        self.vocabulary.check_missed_labels(self.table, self.column, self.choices)

    def check_sets(
        self, keys: RowKeys, offers: Offers, contexts: Labels | None, outcomes: Outcomes
    ) -> None:
        """Raise if the games, contexts or outcomes contradict the assumed `offers`."""
        table, column, choices = self.table, self.column, self.choices
        chosen_outcomes = np.column_stack(list(outcomes.chosen.values()))
        group_index = index_game_contexts(keys.game_index, contexts)
        if self.is_by_game:
            self._check_offer_columns(offers)
            check_set_members(
                table, column, choices, (offers.arm >= 0).sum(axis=1), chosen_outcomes
            )
            check_sets_are_joint(table, column, offers, group_index)
        else:
            if contexts is not None:
                check_context_labels(table, column, choices, contexts)
            check_arm_outcomes(table, column, choices, chosen_outcomes)
            check_arm_sets(table, column, choices, keys.game_index)
        check_label_cap(table, column, offers, group_index)
        check_stimulus_columns(
            table, column, choices, self.vocabulary, self.used_columns, group_index
        )

    def _check_offer_columns(self, offers: Offers) -> None:
        check_offer_columns(self.table, self.column, offers, self.vocabulary, self.used_columns)
