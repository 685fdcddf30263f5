"""Evaluate the log-likelihood of recorded trials under any learner and policy."""

from hierbandit.likelihood.evaluation import Likelihood
from hierbandit.likelihood.replay import replay_trials

__all__ = ["Likelihood", "replay_trials"]
