"""Trials as tables of named columns, as they were understood: no later reader can alter them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hierbandit.data.codes import CHANNELS, Codes, ObservedOutcomes
from hierbandit.data.origin import Origin
from hierbandit.data.trials import Exclusion, Trials
from hierbandit.serialization.json_values import (
    are_identical,
    decode_value,
    encode_value,
    get_levels,
)
from hierbandit.serialization.table_file import decode_table, encode_table

_TABLE_NAMES = ("frame", "games", "codes", "outcomes", "index")
# The attributes of `Trials` that are tuples of labels, and are empty if a file lacks them.
_OPTIONAL_ATTRIBUTES = ("contexts", "input_columns", "payoff_columns", "outcome_columns")


def encode_trials(trials: Trials) -> tuple[dict[str, bytes], dict[str, Any]]:
    """Return an Arrow file for each table by name, and the rest as JSON."""
    files, supplements = {}, {}
    for name, table in _get_tables(trials).items():
        files[name], supplements[name] = encode_table(table)
    return files, {"tables": supplements, "attributes": encode_value(_get_attributes(trials))}


def decode_trials(files: Mapping[str, bytes], record: Mapping[str, Any]) -> Trials:
    """Return the trials that `encode_trials` encoded."""
    tables = {
        name: decode_table(files[name], supplement) for name, supplement in record["tables"].items()
    }
    return assemble_trials(tables, decode_value(record["attributes"]))


def assemble_trials(tables: Mapping[str, pd.DataFrame], attributes: Mapping[str, Any]) -> Trials:
    """Return the trials that have these stored `tables` and `attributes`."""
    if unknown_tables := sorted(tables.keys() - _TABLE_NAMES):
        raise _build_unknown_input_error(unknown_tables[0])
    arrays = _join_columns(tables["codes"], attributes.get("row_shapes", {}))
    file_index = arrays.pop("file")
    outcomes = tables["outcomes"]
    observed = ObservedOutcomes(
        outcomes["row"].to_numpy(),
        outcomes["arm"].to_numpy(),
        outcomes.drop(columns=["row", "arm"]).to_numpy(dtype=np.float64),
    )
    try:
        codes = Codes.from_row_arrays(arrays, observed)
    except KeyError as error:
        raise _build_unknown_input_error(error.args[0]) from error
    levels = [
        pd.Index(level, dtype=level.dtype, tupleize_cols=False)
        for _, level in tables["index"].items()
    ]
    row_labels = pd.MultiIndex.from_arrays(levels) if attributes["is_multi_index"] else levels[0]
    row_labels.names = attributes["index_names"]
    return Trials(
        frame=tables["frame"],
        arms=attributes["arms"],
        games=tables["games"],
        codes=codes,
        origin=Origin(row_labels, attributes["files"], file_index),
        dropped=attributes["dropped"],
        excluded=tuple(Exclusion(*exclusion) for exclusion in attributes["excluded"]),
        citation=attributes["citation"],
        verbatim_columns=attributes["verbatim_columns"],
        **{name: attributes.get(name, ()) for name in _OPTIONAL_ATTRIBUTES},
    )


def find_differences(expected: Trials, actual: Trials) -> list[str]:
    """Name each column, or set of labels, in which two `Trials` differ."""
    differences = []
    if encode_value(_get_attributes(expected)) != encode_value(_get_attributes(actual)):
        differences.append("the arm, context, exclusion or index labels")
    actual_tables = _get_tables(actual)
    for name, table in _get_tables(expected).items():
        if not are_identical(table.columns, actual_tables[name].columns):
            differences.append(f"the column names of {name}")
            continue
        differences += [
            f"column {label!r} of {name}"
            for position, (label, column) in enumerate(table.items())
            if not are_identical(column, actual_tables[name].iloc[:, position])
        ]
    return differences


def _get_tables(trials: Trials) -> dict[str, pd.DataFrame]:
    codes, origin = trials.codes, trials.origin
    code_columns = _split_arrays(codes.get_row_arrays())
    row, arm, outcome = codes.seen
    channels = dict(zip(CHANNELS, outcome.T, strict=False))
    levels = {
        str(position): pd.Series(level, dtype=level.dtype)
        for position, level in enumerate(get_levels(origin.labels))
    }
    return {
        "frame": trials.frame,
        "games": trials.games,
        "codes": pd.DataFrame({**code_columns, "file": origin.file_of_row}),
        "outcomes": pd.DataFrame({"row": row, "arm": arm, **channels}),
        "index": pd.DataFrame(levels),
    }


def _get_attributes(trials: Trials) -> dict[str, Any]:
    arrays = trials.codes.get_row_arrays()
    return {
        "arms": tuple(trials.arms),
        "files": tuple(trials.origin.files),
        "dropped": trials.dropped,
        "excluded": [tuple(exclusion) for exclusion in trials.excluded],
        "citation": trials.citation,
        "verbatim_columns": tuple(trials.verbatim_columns),
        "index_names": list(trials.origin.labels.names),
        "is_multi_index": isinstance(trials.origin.labels, pd.MultiIndex),
        "row_shapes": {name: array.shape[1:] for name, array in arrays.items() if array.ndim > 1},
        **{name: tuple(getattr(trials, name)) for name in _OPTIONAL_ATTRIBUTES},
    }


def _split_arrays(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return one column for each index into the axes after the first, such as ``payoffs[0,1]``."""
    columns: dict[str, NDArray[Any]] = {}
    for name, array in arrays.items():
        column_names = _list_column_names(name, array.shape[1:])
        columns.update(zip(column_names, array.reshape(len(array), -1).T, strict=True))
    return columns


def _join_columns(
    table: pd.DataFrame, row_shapes: Mapping[str, Sequence[int]]
) -> dict[str, NDArray[Any]]:
    """Invert `_split_arrays`. `row_shapes` has the later axes of each multidimensional array."""
    array_names = {
        column_name: name
        for name, row_shape in row_shapes.items()
        for column_name in _list_column_names(name, row_shape)
    }
    arrays = {}
    # The order of the columns is that of the covariates.
    for name in dict.fromkeys(array_names.get(column, column) for column in table.columns):
        row_shape = row_shapes.get(name, ())
        values = table[_list_column_names(name, row_shape)].to_numpy()
        arrays[name] = np.ascontiguousarray(values).reshape(len(table), *row_shape)
    return arrays


def _list_column_names(name: str, row_shape: Sequence[int]) -> list[str]:
    if not row_shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(*row_shape)]


def _build_unknown_input_error(name: str) -> ValueError:
    return ValueError(f"Its trials have the unknown input {name!r}. Upgrade hierbandit.")
