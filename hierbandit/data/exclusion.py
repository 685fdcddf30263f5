"""Resolve the `subjects` argument of `Trials.exclude`: a list of IDs, or a mask by subject."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from hierbandit._utils.text import format_values
from hierbandit.data.synonyms import suggests_role

_MASK_HINT = (
    "Pass subject IDs, or a boolean Series indexed by subject ID, as in "
    "people.set_index('subject')['age'] > 60."
)


def resolve_subjects(
    selection: object, subjects: Sequence[Hashable], excluded: Sequence[Hashable]
) -> set[str]:
    """Return the selected IDs as strings, or raise a ValueError if `selection` is ambiguous."""
    if isinstance(selection, pd.Series | Mapping):
        values = pd.Series(selection).infer_objects()
    elif pd.api.types.is_list_like(selection):
        values = pd.Series(list(selection), name=getattr(selection, "name", None))  # type: ignore[call-overload]
    else:
        values = pd.Series([selection])
    is_series = isinstance(selection, pd.Series | Mapping)
    if pd.api.types.infer_dtype(values) == "boolean":
        if not is_series or not _is_subject_index(values.index, subjects, excluded):
            raise ValueError(
                f"The boolean mask is indexed by [{format_values(values.index, 6)}], which may be "
                f"row numbers; the subjects are [{format_values(subjects, 6)}]. {_MASK_HINT}"
            )
        if values.isna().any():
            raise ValueError(
                f"The boolean mask is null for subject {values.index[values.isna()][0]!r}. "
                "Fill in the null values, for example with fillna(False)."
            )
        values = values.index[values.to_numpy(dtype=bool)].to_series()
    elif _are_flags(values, subjects, is_series):
        raise ValueError(
            f"The values [{format_values(values, 6)}] may be 0/1 flags and not IDs. {_MASK_HINT}"
        )
    selected_ids = set(map(str, values))
    unknown_ids = selected_ids - set(map(str, [*subjects, *excluded]))
    if unknown_ids:
        raise ValueError(
            f"There is no subject {min(unknown_ids)!r}. The subjects are {format_values(subjects)}."
        )
    return selected_ids


def _is_subject_index(
    index: pd.Index, subjects: Sequence[Hashable], excluded: Sequence[Hashable]
) -> bool:
    """Return whether `index` contains subject IDs and cannot be default row numbers."""
    if suggests_role(str(index.name or ""), "subject") or index.dtype.kind not in "iu":
        return True
    if set(map(str, index)) - set(map(str, excluded)) != set(map(str, subjects)):
        return False
    is_explicit = not isinstance(index, pd.RangeIndex) and index.is_monotonic_increasing
    return index.name is not None or 0 not in index or is_explicit


def _are_flags(values: pd.Series, subjects: Sequence[Hashable], is_series: bool) -> bool:
    """Return whether `values` could be a 0 or 1 for each subject."""
    if values.empty or suggests_role(str(values.name or ""), "subject"):
        return False
    has_flag_shape = is_series or values.duplicated().any() or len(values) == len(subjects) > 1
    return bool(has_flag_shape and np.all(values.dropna().isin([0, 1])))
