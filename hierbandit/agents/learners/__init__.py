"""Learners, which update the belief about one arm. `registry` discovers these modules."""

from hierbandit.agents.learners.base import Belief, Learner
from hierbandit.agents.learners.dbm import DBM
from hierbandit.agents.learners.fbm import FBM
from hierbandit.agents.learners.hgf import HGF
from hierbandit.agents.learners.kalman import Kalman
from hierbandit.agents.learners.rl import RL
from hierbandit.agents.learners.win_loss import WinLoss

__all__ = ["DBM", "FBM", "HGF", "RL", "Belief", "Kalman", "Learner", "WinLoss"]
