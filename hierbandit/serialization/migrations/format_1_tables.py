"""Read the Arrow files of fit format 1, some of which pandas cannot open."""

import io
import json

import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from hierbandit.serialization.table_file import CONVERSION_ERRORS

_EXTENSION_KEY = b"ARROW:extension:name"
_DISABLED_EXTENSION_KEY = b"ARROW:extension:NAME"


def read_table(content: bytes) -> pd.DataFrame:
    """Return the table in the Arrow file `content`."""
    try:
        return pd.read_feather(io.BytesIO(content))
    except CONVERSION_ERRORS:
        return _read_by_column(content)


def _read_by_column(content: bytes) -> pd.DataFrame:
    """Read a file that `pandas.read_feather` rejects, such as one with a `pandas.cut` column.

    Arrow fails on opening a file with a dictionary of an extension type. With the schema's
    extension key renamed, it returns the storage arrays, which are intact.
    """
    table = pa.ipc.open_file(content.replace(_EXTENSION_KEY, _DISABLED_EXTENSION_KEY)).read_all()
    return pd.DataFrame({name: _read_column(table.select([name])) for name in table.column_names})


def _read_column(table: pa.Table) -> pd.Series | ExtensionArray:
    """Convert an Arrow table of one column, whose extension type is disabled, to pandas."""
    field = table.field(0)
    array = table.column(0).combine_chunks()
    extension_name = (field.metadata or {}).get(_DISABLED_EXTENSION_KEY)
    if extension_name not in (b"pandas.interval", b"pandas.period"):
        metadata = table.schema.pandas_metadata
        metadata["columns"] = [
            column for column in metadata["columns"] if column["field_name"] == field.name
        ]
        try:
            table = table.replace_schema_metadata({"pandas": json.dumps(metadata)})
            frame: pd.DataFrame = table.to_pandas()
            return frame.iloc[:, 0]
        except TypeError:  # pandas cannot parse the name of a nested Arrow type.
            return pd.arrays.ArrowExtensionArray(array)
    options = json.loads(field.metadata[b"ARROW:extension:metadata"])
    is_categorical = pa.types.is_dictionary(array.type)
    storage = array.dictionary if is_categorical else array
    values: pd.Index
    if extension_name == b"pandas.interval":
        left, right = (bound.to_pandas() for bound in storage.flatten())
        values = pd.IntervalIndex.from_arrays(left, right, options["closed"])
    else:
        ordinals = storage.fill_null(pd.NaT.value).to_numpy()
        values = pd.PeriodIndex.from_ordinals(ordinals, freq=options["freq"])
    if not is_categorical:
        return values.array
    codes = array.indices.fill_null(-1).to_numpy()
    dtype = pd.CategoricalDtype(values, array.type.ordered)
    return pd.Categorical.from_codes(codes, dtype=dtype)
