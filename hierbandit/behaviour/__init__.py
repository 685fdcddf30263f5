"""Model-free statistics of choices and outcomes, for human subjects and simulated agents.

Each function returns one row per subject and condition. Only free choices count, scored or not. An
outcome is the chosen arm's reward minus the magnitude of any loss. A win is an outcome above
``threshold``, which defaults to `compute_win_threshold`. The previous trial is that of the same
game and context, and staying is defined only if its arm is offered again.
"""

from hierbandit.behaviour.best_arm import accuracy
from hierbandit.behaviour.earnings import earned, learning_curve
from hierbandit.behaviour.staying import compute_win_threshold, shift_after_wins, stay_rates

__all__ = [
    "accuracy",
    "compute_win_threshold",
    "earned",
    "learning_curve",
    "shift_after_wins",
    "stay_rates",
]
