"""Assemble the parsed columns of a table into `Trials`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hierbandit._utils.arrays import BoolArray, FloatArray
from hierbandit._utils.frames import assign_columns
from hierbandit.data.codes import CHANNELS, Codes
from hierbandit.data.columns import ROLES, ColumnsByRole, find_column, name_extra_columns
from hierbandit.data.labels import Labels
from hierbandit.data.parsing.covariates import read_covariate
from hierbandit.data.parsing.design import Scoring
from hierbandit.data.parsing.design_arguments import DesignArguments, list_column_names
from hierbandit.data.parsing.games import index_trials
from hierbandit.data.parsing.offers import Offers
from hierbandit.data.parsing.outcomes import Outcomes
from hierbandit.data.parsing.row_keys import RowKeys
from hierbandit.data.trials import Trials


@dataclass(frozen=True, eq=False)
class ParsedColumns:
    """The validated contents of a table. `contexts` and `is_forced` are None if it has none."""

    row_keys: RowKeys
    offers: Offers
    contexts: Labels | None
    outcomes: Outcomes
    is_forced: BoolArray | None
    scoring: Scoring
    covariates: Mapping[str, FloatArray]


def build_trials(parsed: ParsedColumns, design: DesignArguments) -> Trials:
    """Index the trials within their games, and build the frame and the codes."""
    row_keys = parsed.row_keys
    table = row_keys.table
    choices = parsed.offers.choices
    contexts = parsed.contexts
    has_outcome = np.zeros(len(table.cells), dtype=bool)
    has_outcome[parsed.outcomes.observed.row] = True
    game_index, time = index_trials(row_keys, has_outcome)

    game_keys = _build_game_keys(row_keys)
    frame = pd.DataFrame(game_keys)
    frame["trial"] = row_keys.trial_number if "trial" in row_keys.roles else time + 1
    if contexts is not None:
        frame["context"] = contexts.to_series()
    frame = frame.assign(choice=choices.to_series(), **parsed.outcomes.chosen)
    if parsed.is_forced is not None:
        frame["forced"] = parsed.is_forced
    source_columns = list(table.cells.columns)
    extra_names = _name_extra_columns(row_keys.roles, source_columns, design)
    extra_columns = [
        read_covariate(table, index).rename(name) for index, name in extra_names.items()
    ]
    frame_names = _map_source_columns(row_keys.roles, source_columns, extra_names)
    input_names = [*design.list_input_columns(), *design.list_trial_columns()]
    input_columns = _list_frame_columns(input_names, source_columns, frame_names)
    if contexts is not None:
        input_columns = tuple(dict.fromkeys(["context", *input_columns]))

    outcome_names = [name for channel in CHANNELS for name in row_keys.roles.get(channel, ())]

    codes = Codes(
        game=game_index,
        time=time,
        arm=choices.codes,
        reward=np.where(parsed.offers.has_choice, parsed.outcomes.chosen["reward"], np.nan),
        scored=parsed.scoring.scored,
        seen=parsed.outcomes.observed,
        unscored=parsed.scoring.unscored,
        context=None if contexts is None else contexts.codes,
        offered=parsed.offers.offered,
        covariates=parsed.covariates,
        payoffs=parsed.outcomes.payoffs,
    )
    first_rows = np.flatnonzero(time == 0)
    first_rows = first_rows[game_index[first_rows].argsort()]
    return Trials(
        frame=assign_columns(
            pd.concat([frame, *extra_columns], axis="columns"), parsed.outcomes.unchosen
        ),
        arms=choices.values,
        games=frame[list(game_keys)].iloc[first_rows].reset_index(drop=True),
        codes=codes,
        origin=table.origin,
        contexts=() if contexts is None else contexts.values,
        input_columns=input_columns,
        payoff_columns=_list_frame_columns(
            design.list_payoff_columns(), source_columns, frame_names
        ),
        outcome_columns=_list_frame_columns(outcome_names, source_columns, frame_names),
    )


def _build_game_keys(row_keys: RowKeys) -> dict[str, pd.Series]:
    game_keys = {"subject": row_keys.subject.to_series()}
    if "condition" in row_keys.roles:
        # An ordered categorical makes a formula treat conditions 1, 2 and 3 as a factor instead
        # of a numeric covariate, with the first as the reference level.
        dtype = pd.CategoricalDtype(pd.Index(list(row_keys.condition.values)), ordered=True)
        game_keys["condition"] = pd.Series(
            pd.Categorical.from_codes(row_keys.condition.codes, dtype=dtype)
        )
    game_keys["game"] = row_keys.game.to_series()
    return game_keys


def _name_extra_columns(
    roles: ColumnsByRole, source_columns: list[str], design: DesignArguments
) -> dict[int, str]:
    """Name the kept columns. ``context`` replaces its source column only if that has its name."""
    context_names = list_column_names(design.context)
    if not context_names:
        return name_extra_columns(roles, source_columns)
    if context_names == ["context"] and "context" in source_columns:
        roles = roles | {"context": context_names}
    return name_extra_columns(roles, source_columns, reserved_names=(*ROLES, "context"))


def _map_source_columns(
    roles: ColumnsByRole, source_columns: list[str], extra_names: Mapping[int, str]
) -> dict[str, str]:
    """Map source columns to their names in the frame. The subjects' responses are omitted."""
    frame_names = {
        columns[0]: role
        for role, columns in roles.items()
        if len(columns) == 1 and role not in ("choice", *CHANNELS)
    }
    return frame_names | {source_columns[index]: name for index, name in extra_names.items()}


def _list_frame_columns(
    names: Iterable[str], source_columns: list[str], frame_names: Mapping[str, str]
) -> tuple[str, ...]:
    columns = filter(None, (find_column(name, source_columns) for name in names))
    return tuple(dict.fromkeys(frame_names[column] for column in columns if column in frame_names))
