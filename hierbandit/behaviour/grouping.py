"""The keys by which a statistic may be grouped, in addition to subject and condition."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import IntArray
from hierbandit._utils.frames import factorize_rows
from hierbandit.data import Trials
from hierbandit.data.columns import build_column_error, find_column


def build_group_keys(
    trials: Trials, by: str | Iterable[str], reserved_names: Collection[str]
) -> dict[str, pd.Series]:
    """Return each key of ``by`` by row. All but ``trial`` are categorical.

    Subject and condition are omitted, since every table has them. ``reserved_names`` are the
    columns of the statistic itself.
    """
    frame_columns = list(trials.frame.columns)
    keys = {}
    for name in [by] if isinstance(by, str) else by:
        if name in _DERIVED_KEY_BUILDERS:
            if name in frame_columns:
                raise ValueError(
                    f"by={name!r} is ambiguous: it is both a derived key and a column of the "
                    "trials. Rename the column before read_trials()."
                )
            keys[name] = _DERIVED_KEY_BUILDERS[name](trials)
            continue
        column = find_column(name, frame_columns)
        if column is None:
            hint = "by= takes these columns, 'offer' and 'presentation'."
            raise build_column_error(name, frame_columns, hint)
        if column in reserved_names:
            raise ValueError(
                f"by={name!r} is also the name of a column of the result. Rename the column before "
                "read_trials()."
            )
        if column == "trial":
            keys[column] = pd.Series(trials.codes.time + 1)
        elif column not in ("subject", "condition"):
            keys[column] = trials.frame[column].astype("category")
    return keys


def _factorize_offers(trials: Trials) -> tuple[IntArray, IntArray]:
    """Return the distinct sets of offered arms, sorted and padded with -1, and each row's index."""
    offers, offer_index = factorize_rows(pd.DataFrame(np.sort(trials.choice_sets.arm, axis=1)))
    return offers.to_numpy(), offer_index


def _build_offer_key(trials: Trials) -> pd.Series:
    """Return the offered labels of each row, joined in the order of ``trials.arms``."""
    padded_offers, offer_index = _factorize_offers(trials)
    offers = [tuple(offer[offer >= 0]) for offer in padded_offers]
    labels = {offer: " vs ".join(str(trials.arms[arm]) for arm in offer) for offer in offers}
    categories = list(dict.fromkeys(labels[offer] for offer in sorted(offers) if offer))
    category_index = pd.Index(categories).get_indexer(pd.Index(labels.values()))
    return pd.Series(pd.Categorical.from_codes(category_index[offer_index], pd.Index(categories)))


def _build_presentation_key(trials: Trials) -> pd.Series:
    """Return each row's one-based rank among the rows of its game, context and offer."""
    codes = trials.codes
    _, offer_index = _factorize_offers(trials)
    rows = pd.DataFrame(
        {"game": codes.game, "context": trials.choice_sets.context, "offer": offer_index}
    )
    in_time_order = rows.iloc[np.argsort(codes.time, kind="stable")]
    counts = in_time_order.groupby(list(rows)).cumcount().sort_index() + 1
    return counts.astype(pd.CategoricalDtype(ordered=True))


_DERIVED_KEY_BUILDERS = {"offer": _build_offer_key, "presentation": _build_presentation_key}
