"""A DataFrame as an Arrow IPC file, with a JSON supplement for what Arrow does not preserve."""

import io
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from hierbandit.serialization.json_values import (
    are_identical,
    decode_value,
    encode_array,
    encode_index,
)

CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def encode_table(table: pd.DataFrame) -> tuple[bytes, dict[str, Any]]:
    """Return an Arrow file of ``table``, and the supplement that makes it exact.

    The file holds text in place of any column that Arrow cannot represent.
    """
    columns: dict[str, pd.Series] = {}
    supplement: dict[str, Any] = {"names": encode_index(table.columns), "columns": []}
    if not table.index.identical(pd.RangeIndex(len(table))):
        supplement["index"] = encode_index(table.index)
    for position, (label, column) in enumerate(table.reset_index(drop=True).items()):
        name = str(label)
        while name in columns:
            name += "_"
        converted = _convert_through_arrow(column)
        if converted is None or not are_identical(column, converted):
            supplement["columns"].append([position, encode_array(column)])
        columns[name] = _convert_to_text(column) if converted is None else converted
    return _write_arrow_file(pd.DataFrame(columns)), supplement


def decode_table(content: bytes, supplement: Mapping[str, Any]) -> pd.DataFrame:
    """Return the table that `encode_table` encoded."""
    table = pd.read_feather(io.BytesIO(content))
    columns = [column for _, column in table.items()]
    for position, encoded in supplement["columns"]:
        array = decode_value(encoded)
        columns[position] = pd.Series(array, dtype=array.dtype)
    table = pd.concat(columns, axis="columns").set_axis(decode_value(supplement["names"]), axis=1)
    return table.set_axis(decode_value(supplement["index"])) if "index" in supplement else table


def _write_arrow_file(table: pd.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.to_feather(buffer, compression="zstd")
    return buffer.getvalue()


def _convert_through_arrow(column: pd.Series) -> pd.Series | None:
    """Return ``column`` after a round trip through an Arrow file, or None if that fails."""
    if isinstance(column.dtype, pd.CategoricalDtype) and isinstance(
        column.cat.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        # Arrow writes a dictionary of an extension type as an extension of a dictionary.
        return None
    try:
        content = _write_arrow_file(column.to_frame("values"))
        return pd.read_feather(io.BytesIO(content))["values"]
    except CONVERSION_ERRORS:
        return None


def _convert_to_text(column: pd.Series) -> pd.Series:
    texts = (ascii(str(value))[1:-1] for value in column.array)
    return pd.Series(list(texts), dtype="str").mask(column.isna().to_numpy(dtype=bool))
