"""Convergence diagnostics: R-hat, effective sample size (ESS), divergences and BFMI."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from hierbandit._utils.arrays import FloatArray

MAX_R_HAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3

_ESS_COLUMNS = ["ess_bulk", "ess_tail"]
_MAX_LISTED_COUNT = 4
# Subjects limit the ESS if their minimum is below this fraction of the population-level minimum.
_LIMITING_ESS_RATIO = 0.6


class ConvergenceWarning(UserWarning):
    """A fit has not converged, so its estimates are unreliable."""


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """The diagnostics of Vehtari et al. (2021), for population-level and subject-level quantities.

    Attributes
    ----------
    table
        ``r_hat``, ``ess_bulk`` and ``ess_tail`` of each quantity.
    divergences
        The number of divergent transitions after warm-up.
    bfmi
        Each chain's Bayesian fraction of missing information.
    """

    table: pd.DataFrame
    divergences: int
    bfmi: tuple[float, ...]

    @classmethod
    def from_draws(
        cls, quantities: Sequence[tuple[Hashable, xr.DataArray]], stats: xr.Dataset
    ) -> "Diagnostics":
        """Diagnose named scalar or vector ``quantities`` and the sample statistics ``stats``."""
        names = [
            label
            for name, values in quantities
            for label in format_element_names(str(name), values)
        ]
        draws = stack_quantities(values for _, values in quantities)
        draws = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
        with np.errstate(all="ignore"):
            table = pd.DataFrame(
                {
                    "r_hat": array_stats.rhat(draws) if draws.shape[1] > 1 else np.nan,
                    "ess_bulk": array_stats.ess(draws, method="bulk"),
                    "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
                },
                index=names,
            )
            bfmi = array_stats.bfmi(stats["energy"].to_numpy())
        # ArviZ counts every draw of a constant quantity as effective.
        table.loc[np.ptp(draws, axis=(1, 2)) == 0] = np.nan
        return cls(table, int(stats["diverging"].sum()), tuple(map(float, bfmi)))

    @property
    def problems(self) -> list[str]:
        """A sentence for each failed check. A check that could not be computed has failed."""
        problems = []
        r_hat = self.table["r_hat"]
        high_r_hat = r_hat[~(r_hat <= MAX_R_HAT)].sort_values(ascending=False)
        if len(self.bfmi) < 2:
            problems.append("R-hat needs at least two chains.")
        elif len(high_r_hat):
            quantities = _format_quantities(high_r_hat, ".3f")
            problems.append(f"R-hat is above {MAX_R_HAT} for {quantities}.")
        ess = self.table[_ESS_COLUMNS].min(axis=1, skipna=False)
        low_ess = ess[~(ess >= MIN_ESS)].sort_values()
        if len(low_ess):
            quantities = _format_quantities(low_ess, ".0f")
            problems.append(f"Bulk or tail ESS is below {MIN_ESS} for {quantities}.")
        if self.divergences:
            problems.append(f"Divergent transitions: {self.divergences}.")
        if chains := [str(chain) for chain, bfmi in enumerate(self.bfmi) if not bfmi >= MIN_BFMI]:
            problems.append(f"BFMI is below {MIN_BFMI} in chain {', '.join(chains)}.")
        return problems

    @property
    def has_mixed(self) -> bool:
        """Whether the R-hat and ESS checks passed. Only these improve with more draws."""
        return bool((self.table["r_hat"] <= MAX_R_HAT).all() and self.minimum_ess >= MIN_ESS)

    @property
    def minimum_ess(self) -> float:
        """The smallest bulk or tail ESS; NaN if any could not be computed."""
        return float(self.table[_ESS_COLUMNS].to_numpy().min())

    @property
    def is_limited_by_subject_ess(self) -> bool:
        """Whether a subject-level quantity has a far lower ESS than every population-level one."""
        population_ess, subject_ess = self.split_ess_by_level()
        return bool(subject_ess.min() < _LIMITING_ESS_RATIO * population_ess.min())

    def split_ess_by_level(self) -> tuple[pd.Series, pd.Series]:
        """Return min(bulk ESS, tail ESS) of the population-level and the per-cell quantities."""
        ess = self.table[_ESS_COLUMNS].min(axis=1)
        is_subject_level = ess.index.str.match(r"\w+(?<!_coefficient)\[subject ")
        return ess[~is_subject_level], ess[is_subject_level]

    @property
    def converged(self) -> bool:
        """Whether every check passed."""
        return not self.problems

    def __repr__(self) -> str:
        if problems := self.problems:
            return "\n  ".join(["NOT CONVERGED: do not report these results.", *problems])
        return (
            f"Converged: R-hat at most {self.table['r_hat'].max():.3f}, "
            f"ESS at least {self.table['ess_bulk'].min():.0f} (bulk) "
            f"and {self.table['ess_tail'].min():.0f} (tail), "
            f"no divergences, BFMI at least {min(self.bfmi):.2f}."
        )


def stack_quantities(quantities: Iterable[xr.DataArray]) -> FloatArray:
    """Stack the draws of scalar or vector ``quantities`` into the shape (chain, draw, element)."""
    return np.dstack([np.atleast_3d(draws.to_numpy()) for draws in quantities])


def format_element_names(name: str, draws: xr.DataArray) -> list[str]:
    """Name each element of a quantity that has at most one dimension besides chain and draw."""
    if draws.ndim == 2:
        return [name]
    prefix = "subject " if draws.dims[2] == "cell" else ""
    return [f"{name}[{prefix}{label}]" for label in draws[draws.dims[2]].to_numpy()]


def _format_quantities(values: "pd.Series[float]", format_spec: str) -> str:
    """List the first `_MAX_LISTED_COUNT` names and values, and count the others."""
    parts = [
        f"{name} ({value:{format_spec}})" for name, value in values[:_MAX_LISTED_COUNT].items()
    ]
    if len(values) > _MAX_LISTED_COUNT:
        parts.append(f"and {len(values) - _MAX_LISTED_COUNT} more")
    return "; ".join(parts)
