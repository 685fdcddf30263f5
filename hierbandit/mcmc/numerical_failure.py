"""Trace a numerical failure of a fit to a trial whose log-probability is not finite."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from pymc.exceptions import SamplingError

from hierbandit.agents.agent import Agent
from hierbandit.data import Trials
from hierbandit.likelihood.verification import check_finite
from hierbandit.specification.probes import ParameterSettings, draw_probes

_PROBE_COUNT = 32
# In standard deviations of the intercept's prior.
_PROBE_RADIUS = 3.0


@contextmanager
def diagnose_numerical_failure(
    agent: Agent, trials: Trials, settings: ParameterSettings
) -> Iterator[None]:
    """Replace a numerical failure by an error that names a non-finite trial, if there is one."""
    try:
        yield
    except (SamplingError, np.linalg.LinAlgError):
        check_finite(agent, trials, draw_probes(settings, _PROBE_COUNT, _PROBE_RADIUS))
        raise
