"""Figures. Each function draws on the given axes or on new ones, and changes no rcParams."""

from hierbandit.plot.checks import calibration, comparison, comparison_by_subject, predictive
from hierbandit.plot.effects import contrasts, pessimism
from hierbandit.plot.parameters import posterior, posteriors
from hierbandit.plot.planning import confusion, power, recovery
from hierbandit.plot.style import save
from hierbandit.plot.tables import by_condition, curves
from hierbandit.plot.trajectories import beliefs

__all__ = [
    "beliefs",
    "by_condition",
    "calibration",
    "comparison",
    "comparison_by_subject",
    "confusion",
    "contrasts",
    "curves",
    "pessimism",
    "posterior",
    "posteriors",
    "power",
    "predictive",
    "recovery",
    "save",
]
