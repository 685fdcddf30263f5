"""Warning labels that mark a result as simulated or not converged.

A table carries its labels as the name of its columns, which pandas prints in the header. Only this
module reads or writes that name.
"""

from pathlib import Path
from typing import Protocol

import pandas as pd

SIMULATED = "simulated data"
NOT_CONVERGED = "NOT CONVERGED"

PACKAGE_PATH_PREFIXES = (str(Path(__file__).parents[1]),)
"""The ``skip_file_prefixes`` with which a warning points at the caller's line."""

_SEPARATOR = ", "


class HasWarningLabels(Protocol):
    """Trials or a fit."""

    @property
    def warning_labels(self) -> tuple[str, ...]:
        """The labels of every result that is computed from this object."""


type LabelSource = HasWarningLabels | pd.DataFrame | str
"""Trials or a fit, a table that `mark_table` returned, or a label itself."""


def format_warning_label(*sources: LabelSource) -> str:
    """Return the distinct labels of `sources` as one string, which is empty if there are none."""
    labels = dict.fromkeys(label for source in sources for label in _get_labels(source) if label)
    return _SEPARATOR.join(sorted(labels, key=lambda label: label != SIMULATED))


def mark_table(table: pd.DataFrame, *sources: LabelSource) -> pd.DataFrame:
    """Return `table` with the labels of `sources` in its header, in place of any that it had."""
    return table.rename_axis(columns=format_warning_label(*sources) or None)


def _get_labels(source: LabelSource) -> tuple[str, ...]:
    if isinstance(source, str):
        return (source,)
    if isinstance(source, pd.DataFrame):
        return tuple(str(source.columns.name or "").split(_SEPARATOR))
    return source.warning_labels
