"""The rows from which the statistics are computed, and their means by subject and condition."""

from collections.abc import Mapping

import pandas as pd

from hierbandit._utils.result_labels import mark_table
from hierbandit.data import Trials
from hierbandit.data.ordered_frame import build_ordered_frame
from hierbandit.data.trials import check_trials


def build_ordered_rows(trials: Trials) -> pd.DataFrame:
    """Return the result of `build_ordered_frame`. Raise a TypeError unless given `Trials`."""
    check_trials(trials)
    return build_ordered_frame(trials.codes, trials.choice_sets)


def average_by_cell(
    trials: Trials,
    rows: pd.DataFrame,
    columns: Mapping[str, pd.Series],
    extra_keys: Mapping[str, pd.Series] | None = None,
) -> pd.DataFrame:
    """Average ``columns`` by subject, condition and ``extra_keys``, in order of appearance.

    All Series have the index of ``rows``. ``n`` counts the first column's values.
    """
    keys = trials.games.drop(columns="game").iloc[rows["game"]].set_axis(rows.index)
    keys = keys.assign(**(extra_keys or {}))
    groups = keys.assign(**columns).groupby(list(keys), observed=True, sort=False, dropna=False)
    first_column = next(iter(columns))
    table = groups.mean().assign(n=groups[first_column].count()).reset_index()
    return mark_table(table, trials)
