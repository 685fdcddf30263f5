"""Read and validate trial data."""

from hierbandit.data.codes import Codes
from hierbandit.data.reading import read_trials
from hierbandit.data.trials import Trials

__all__ = ["Codes", "Trials", "read_trials"]
