"""The arms that each trial offers, indexed within their game.

A *position* indexes the arms of one trial, as in `Codes`. A *slot* indexes the distinct (context,
arm) pairs that one game offers. Arrays over positions and slots are independent of the number of
arms in the whole study.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from hierbandit._utils.arrays import BoolArray, FloatArray, IntArray
from hierbandit.data.codes import Codes


@dataclass(frozen=True, eq=False)
class ChoiceSets:
    """The offered arms of each row, and the slots of each game. Unused entries are -1.

    Attributes
    ----------
    arm, slot
        By row and position, the offered arm's index into `Trials.arms`, and its slot.
    slot_arm, slot_context
        By game and slot, the index into `Trials.arms`, and the index into `Trials.contexts` (0
        without contexts). A game's slots are sorted by context and then by arm.
    context
        By row, the index into `Trials.contexts`; 0 without contexts.
    chosen_position
        By row, the position of the chosen arm.
    is_complete
        Whether the study has no contexts and offers all arms, in order, on every trial. Arm
        indices, positions and slots are then equal.
    """

    arm: IntArray
    slot: IntArray
    slot_arm: IntArray
    slot_context: IntArray
    context: IntArray
    chosen_position: IntArray
    is_complete: bool

    @classmethod
    def from_codes(cls, codes: Codes, arm_count: int) -> "ChoiceSets":
        """Assign the slots of a study that has `arm_count` labels."""
        game_count = int(codes.game.max()) + 1
        context = np.zeros_like(codes.game) if codes.context is None else codes.context
        all_arms = np.broadcast_to(np.arange(arm_count), (len(codes.game), arm_count))
        if codes.offered is None and codes.context is None:
            slot_arm = np.broadcast_to(np.arange(arm_count), (game_count, arm_count))
            slot_context = np.broadcast_to(np.int64(0), slot_arm.shape)
            return cls(all_arms, all_arms, slot_arm, slot_context, context, codes.arm, True)

        arm = all_arms if codes.offered is None else codes.offered
        arm = np.where(context[:, None] >= 0, arm, -1)
        rows, positions = np.nonzero(arm >= 0)
        key_shape = (game_count, max(int(context.max()), 0) + 1, arm_count)
        keys = np.ravel_multi_index(
            (codes.game[rows], context[rows], arm[rows, positions]), key_shape
        )
        distinct_keys, key_index = np.unique(keys, return_inverse=True)
        key_game, key_context, key_arm = np.unravel_index(distinct_keys, key_shape)
        key_slot = np.arange(len(distinct_keys)) - np.searchsorted(key_game, key_game)

        slot = np.full(arm.shape, -1)
        slot[rows, positions] = key_slot[key_index]
        slot_count = int(key_slot.max(initial=0)) + 1
        slot_arm = np.full((game_count, slot_count), -1)
        slot_arm[key_game, key_slot] = key_arm
        slot_context = np.full((game_count, slot_count), -1)
        slot_context[key_game, key_slot] = key_context
        chosen_position = _find_positions(arm, codes.arm)
        return cls(arm, slot, slot_arm, slot_context, context, chosen_position, False)

    @property
    def is_offered(self) -> BoolArray:
        """By row and position, whether an arm is on offer."""
        return self.arm >= 0

    @property
    def position_count(self) -> int:
        """The number of positions, which no trial's number of offered arms exceeds."""
        return int(self.arm.shape[1])

    @property
    def slot_count(self) -> int:
        """The largest number of slots in a game."""
        return int(self.slot_arm.shape[1])

    def find_positions(self, rows: IntArray, arms: IntArray) -> IntArray:
        """Return the position of each of `arms` in its entry of `rows`, or -1 if not offered."""
        return arms if self.is_complete else _find_positions(self.arm[rows], arms)


def split_by_label(
    by_position: FloatArray, offered: IntArray, arms: Sequence[Hashable]
) -> dict[Hashable, FloatArray]:
    """Return the values of each of `arms` by row, with NaN where `offered` lacks that arm."""
    rows, positions = np.nonzero(offered >= 0)
    by_arm = np.full((len(arms), len(offered)), np.nan)
    by_arm[offered[rows, positions], rows] = by_position[rows, positions]
    return dict(zip(arms, by_arm, strict=True))


def _find_positions(offered: IntArray, arms: IntArray) -> IntArray:
    is_match = (offered == arms[:, None]) & (offered >= 0)
    return np.where(is_match.any(axis=1), is_match.argmax(axis=1), -1)
