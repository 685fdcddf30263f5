"""Encode Python scalars, containers and pandas arrays as JSON values, exactly and without pickle.

An encoded value is a JSON scalar, or a list whose first element is a tag that names its type.
Decoding constructs only the types that this module lists.
"""

import base64
import datetime
import io
import json
import math
import warnings
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

type Column = pd.Series | pd.Index

_COLLECTION_TYPES = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
# Types whose constructor parses their `str`.
_TEXT_TYPES: dict[str, Any] = {
    "float": float,
    "complex": complex,
    "decimal": Decimal,
    "fraction": Fraction,
    "uuid": UUID,
    "path": Path,
}


class LossyEncodingWarning(UserWarning):
    """An object of an unsupported type was encoded as its `str`."""


def encode_value(value: Any) -> Any:
    """Return the JSON form of ``value``; for an unsupported type, warn and return its `str`."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if value is pd.NA or value is pd.NaT:
        return ["NA" if value is pd.NA else "NaT"]
    if isinstance(value, np.generic):
        return ["numpy_scalar", _encode_ndarray(np.asarray(value))]
    if isinstance(value, np.ndarray):
        return _encode_ndarray(value)
    if isinstance(value, bytes):
        return ["bytes", _encode_bytes(value)]
    if isinstance(value, pd.Interval):
        return ["interval", *map(encode_value, (value.left, value.right, value.closed))]
    if isinstance(value, dict):
        return ["dict", *map(encode_value, value.items())]
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | pd.Period):
        return _encode_temporal(value)
    for tag, collection_type in _COLLECTION_TYPES.items():
        if isinstance(value, collection_type):
            items = list(map(encode_value, value))
            return [tag, *(sorted(items, key=str) if tag.endswith("set") else items)]
    for tag, text_type in _TEXT_TYPES.items():
        if isinstance(value, text_type):
            return [tag, str(text_type(value) if text_type is float else value)]
    warnings.warn(
        f"Objects of the type {type(value).__qualname__} cannot be stored without pickle, so the "
        "file holds their text.",
        LossyEncodingWarning,
        stacklevel=1,
    )
    return str(value)


def decode_value(encoded: Any) -> Any:
    """Return the value or array that `encode_value` or `encode_array` encoded."""
    if not isinstance(encoded, list):
        return encoded
    tag, *arguments = encoded
    if tag in _COLLECTION_TYPES:
        return _COLLECTION_TYPES[tag](map(decode_value, arguments))
    if tag in _TEXT_TYPES:
        return _TEXT_TYPES[tag](*arguments)
    return _DECODERS[tag](*map(decode_value, arguments))


def encode_array(column: Column) -> Any:
    """Return the JSON form of the values and dtype of ``column``, without its name or index."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _encode_ndarray(column.to_numpy())
    array: Any = column.array
    match dtype:
        case pd.CategoricalDtype():
            categories = encode_index(array.categories)
            return ["categorical", _encode_ndarray(array.codes), categories, bool(dtype.ordered)]
        case pd.SparseDtype():
            dense = _encode_ndarray(array.to_dense())
            return ["sparse", dense, encode_value(array.fill_value), array.kind]
        case pd.IntervalDtype():
            return ["intervals", encode_array(array.left), encode_array(array.right), array.closed]
        case pd.DatetimeTZDtype():
            utc_values = _encode_ndarray(np.asarray(array.tz_convert(None)))
            return ["datetimes", utc_values, _encode_timezone(dtype.tz)]
        case pd.ArrowDtype():
            return ["arrow", _encode_bytes(_write_arrow_array(pa.array(array)))]
    objects = _encode_ndarray(np.asarray(array.astype(object)))
    if isinstance(dtype, pd.StringDtype):
        return ["strings", objects, dtype.storage, encode_value(dtype.na_value)]
    return ["extension", objects, str(dtype)] if _is_registered(dtype) else objects


def encode_index(index: pd.Index) -> Any:
    """Return the JSON form of an index, with its names."""
    if isinstance(index, pd.MultiIndex):
        return ["multi_index", *map(encode_index, get_levels(index))]
    return ["index", encode_array(index), encode_value(index.name)]


def get_levels(index: pd.Index) -> list[pd.Index]:
    """Return the values of each level of ``index``, by position even if its name is an integer."""
    if not isinstance(index, pd.MultiIndex):
        return [index]
    unnamed = index.set_names([None] * index.nlevels)
    return [unnamed.get_level_values(level).rename(name) for level, name in enumerate(index.names)]


def are_identical(first: Column, second: Column) -> bool:
    """Return whether two columns have the same dtype and values, and objects the same types."""
    # pandas considers 1, 1.0 and True equal as objects, and ignores the order of categories.
    is_typed = first.dtype != object and not isinstance(first.dtype, pd.CategoricalDtype)
    if is_typed and first.dtype == second.dtype and first.array.equals(second.array):  # type: ignore[attr-defined]
        return True
    with warnings.catch_warnings(action="ignore", category=LossyEncodingWarning):
        return json.dumps(encode_array(first)) == json.dumps(encode_array(second))


def _encode_bytes(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _encode_ndarray(array: np.ndarray) -> Any:
    if array.dtype.hasobject:
        return ["objects", encode_value(array.shape), ["list", *map(encode_value, array.flat)]]
    if array.ndim == 0 and array.dtype.kind in "biuf" and array.itemsize <= 8:
        return ["number", encode_value(array.item()), array.dtype.name]
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return ["npy", _encode_bytes(buffer.getvalue())]


def _encode_temporal(value: datetime.date | datetime.time | datetime.timedelta | pd.Period) -> Any:
    match value:
        case pd.Timestamp():
            return ["timestamp", encode_value(value.asm8), _encode_timezone(value.tzinfo)]
        case pd.Timedelta():
            return ["pandas_timedelta", encode_value(value.asm8)]
        case pd.Period():
            return ["period", value.ordinal, value.freqstr]
        case datetime.timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case datetime.datetime() | datetime.time():
            tag = "datetime" if isinstance(value, datetime.datetime) else "time"
            return [tag, value.isoformat(), _encode_timezone(value.tzinfo), value.fold]
    return ["date", value.isoformat()]


def _encode_timezone(timezone: datetime.tzinfo | None) -> Any:
    """Encode a time zone by its IANA name or its UTC offset. A zone with neither becomes UTC."""
    if timezone is None:
        return None
    if not hasattr(timezone, "key") and (offset := timezone.utcoffset(None)) is not None:
        return ["utc_offset", encode_value(offset)]
    try:
        name = pa.lib.tzinfo_to_string(timezone)
        ZoneInfo(name)
    except (ValueError, TypeError, KeyError):
        return _encode_timezone(datetime.UTC)
    return ["timezone", name]


def _write_arrow_array(array: pa.Array | pa.ChunkedArray) -> bytes:
    table = pa.table({"values": array}).combine_chunks()
    buffer = io.BytesIO()
    with pa.ipc.new_stream(buffer, table.schema) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def _is_registered(dtype: pd.api.extensions.ExtensionDtype) -> bool:
    """Return whether pandas can construct the extension ``dtype`` from its name."""
    try:
        return bool(pd.api.types.pandas_dtype(str(dtype)) == dtype)
    except TypeError:
        return False


def _decode_objects(shape: tuple[int, ...], items: Iterable[Any]) -> np.ndarray:
    return np.fromiter(items, dtype=object).reshape(shape)


def _decode_arrow_array(text: str) -> pd.arrays.ArrowExtensionArray:
    table = pa.ipc.open_stream(base64.b64decode(text)).read_all()
    return pd.arrays.ArrowExtensionArray(table["values"])


def _decode_datetime(text: str, timezone: datetime.tzinfo | None, fold: int) -> datetime.datetime:
    value = datetime.datetime.fromisoformat(text)
    return value.astimezone(timezone) if timezone else value.replace(fold=fold)


def _localize(utc_values: Any, timezone: datetime.tzinfo | None) -> Any:
    return utc_values.tz_localize("UTC").tz_convert(timezone) if timezone else utc_values


_DECODERS: dict[str, Callable[..., Any]] = {
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "bytes": base64.b64decode,
    "dict": lambda *items: dict(items),
    "interval": pd.Interval,
    "numpy_scalar": lambda array: array[()],
    "date": datetime.date.fromisoformat,
    "datetime": _decode_datetime,
    "time": lambda text, zone, fold: datetime.time.fromisoformat(text).replace(
        tzinfo=zone, fold=fold
    ),
    "timedelta": datetime.timedelta,
    "pandas_timedelta": pd.Timedelta,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "timestamp": lambda value, zone: _localize(pd.Timestamp(value), zone),
    "timezone": ZoneInfo,
    "utc_offset": datetime.timezone,
    "number": np.array,
    "npy": lambda text: np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False),
    "objects": _decode_objects,
    "arrow": _decode_arrow_array,
    "categorical": pd.Categorical.from_codes,
    "datetimes": lambda values, zone: _localize(pd.array(values), zone),
    "extension": pd.array,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "sparse": lambda dense, fill_value, kind: pd.arrays.SparseArray(
        dense, kind=kind, dtype=pd.SparseDtype(dense.dtype, fill_value)
    ),
    "strings": lambda objects, *options: pd.array(objects, dtype=pd.StringDtype(*options)),
    "index": lambda array, name: pd.Index(array, array.dtype, name=name, tupleize_cols=False),
    "multi_index": lambda *levels: pd.MultiIndex.from_arrays(levels),
}
