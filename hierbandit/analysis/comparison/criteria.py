"""Pointwise PSIS-LOO and WAIC, from a log-likelihood matrix with the axes draw and unit."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import logsumexp, softmax

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit.analysis.comparison.marginalization import log_mean_exp

MAX_PARETO_K = 0.7
MAX_WAIC_PENALTY = 0.4
# Log weights with a smaller range need no smoothing, whatever the shape of their tail.
_NEGLIGIBLE_LOG_WEIGHT_RANGE = 0.1
_NEGLIGIBLE_NORMALIZED_WEIGHT = 0.01


def compute_loo(
    log_likelihood: FloatArray, relative_efficiency: float, is_integrated: bool = False
) -> pd.DataFrame:
    """Return Pareto-smoothed importance-sampling LOO (Vehtari, Gelman & Gabry, 2017).

    Parameters
    ----------
    log_likelihood
        Pointwise values, with the axes draw and unit.
    relative_efficiency
        The effective sample size divided by the number of draws: ArviZ's ``r_eff``.
    is_integrated
        Whether random effects were marginalized. All but a few importance weights are then nearly
        constant, which the scale-invariant Pareto k reports as a heavy tail. A high k therefore
        makes a unit unreliable only if some draw has a normalized weight of at least 0.01.
    """
    by_unit = np.ascontiguousarray(log_likelihood.T)
    # array_stats.loo gives the same values, but is slower: it calls logsumexp for each unit.
    log_weights, pareto_k = array_stats.psislw(by_unit, r_eff=relative_efficiency)
    elpd = logsumexp(log_weights + by_unit, axis=1)

    is_reliable = pareto_k <= min(1 - 1 / np.log10(len(log_likelihood)), MAX_PARETO_K)
    is_reliable |= np.ptp(by_unit, axis=1) < _NEGLIGIBLE_LOG_WEIGHT_RANGE
    if is_integrated:
        is_reliable |= softmax(-by_unit, axis=1).max(1) < _NEGLIGIBLE_NORMALIZED_WEIGHT
    return _build_table("loo", elpd, log_mean_exp(by_unit, 1), pareto_k, is_reliable)


def compute_waic(log_likelihood: FloatArray) -> pd.DataFrame:
    """Return WAIC (Watanabe, 2010). A unit's penalty is the variance of its `log_likelihood`."""
    penalty = log_likelihood.var(axis=0, ddof=1)
    lppd = log_mean_exp(log_likelihood)
    return _build_table("waic", lppd - penalty, lppd, np.nan, penalty <= MAX_WAIC_PENALTY)


def _build_table(
    method: str,
    elpd: FloatArray,
    lppd: FloatArray,
    pareto_k: FloatArray | float,
    is_reliable: BoolArray,
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "elpd": elpd,
            "lppd": lppd,
            "pareto_k": pareto_k,
            "method": method,
            "reliable": is_reliable,
        }
    )
