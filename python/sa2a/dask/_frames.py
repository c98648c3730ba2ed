"""Turns the partitions of a DataFrame into Arrow tables, and back.

The conversions give what those of Dask's own shuffle do, so the dtypes come out the same.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import from_pyarrow_table_dispatch, to_pyarrow_table_dispatch

# sa2a makes a piece for each batch and partition. Below this many rows, a piece's fixed cost is
# more than that of merging the batches first.
MIN_PIECE_ROWS = 1024

# From this many rows on, pyarrow's search for missing values costs more than avoiding it does.
MIN_VIEWED_ROWS = 1 << 17


class UnsupportedError(Exception):
    """Arrow cannot hold a column."""


def to_table(frame: pd.DataFrame, n_partitions: int) -> pa.Table:
    """Return the frame and its index as a table, which shares their memory where it can."""
    try:
        table = _convert(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        # pyarrow's last argument names the column, and the others may quote a value.
        raise UnsupportedError(f"Arrow cannot hold a column: {error.args[-1]}") from error
    n_batches = sum(column.num_chunks - 1 for column in table.columns) + 1
    if table.num_rows < n_batches * n_partitions * MIN_PIECE_ROWS:
        return table.combine_chunks()
    return table


def _convert(frame: pd.DataFrame) -> pa.Table:
    # A subclass, such as a GeoDataFrame, may have a conversion of its own.
    if type(frame) is pd.DataFrame and len(frame) >= MIN_VIEWED_ROWS and frame.index.nlevels == 1:
        columns = [*(column for _, column in frame.items()), frame.index]
        # Only the type of a column of objects depends on its values.
        if not any(column.dtype == object for column in columns):
            schema = to_pyarrow_table_dispatch(frame.iloc[:0], preserve_index=True).schema
            return pa.Table.from_arrays(list(map(_to_array, columns)), schema=schema)
    return to_pyarrow_table_dispatch(frame, preserve_index=True, nthreads=1)


def _to_array(column: pd.Series | pd.Index) -> pa.Array | pa.ChunkedArray:
    """Convert a column. pyarrow would make a bitmap of NaNs or NaTs, one value at a time."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fmM":
        values = column.to_numpy()
        bits = values.view(f"i{values.itemsize}")
        # A NaN is the minimum of any floats, and a NaT is the least integer.
        if values.dtype.kind == "f":
            has_missing = np.isnan(values.min())
        else:
            has_missing = bits.min() == np.iinfo(np.int64).min
        if not has_missing:
            return pa.array(bits).view(pa.from_numpy_dtype(values.dtype))
    return pa.array(column, from_pandas=True)


def to_frame(tables: Sequence[pa.Table], meta: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the tables as one frame, which shares no memory with them.

    A view of what has arrived would pin its sender's memory, where Dask cannot count or spill it.
    """
    if not tables:
        return meta.copy()
    table = tables[0]
    if len(tables) > 1:
        table = pa.concat_tables(tables, promote_options="permissive")

    # The conversion itself copies these columns.
    expected = meta.dtypes.to_dict()
    plain = {name for name, dtype in expected.items() if isinstance(dtype, np.dtype)}
    columns = [
        column if name in plain and pa.types.is_primitive(column.type) else _copy(column)
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    table = pa.Table.from_arrays(columns, schema=table.schema)
    # Dask's own mapper does the same, but searches the meta again for each column.
    string = pd.StringDtype("pyarrow")
    has_strings = any(string == dtype for dtype in expected.values())
    strings = dict.fromkeys([pa.string(), pa.large_string()] if has_strings else [], string)
    frame = from_pyarrow_table_dispatch(meta, table, types_mapper=strings.get, use_threads=False)
    # Dask's own shuffle loses both.
    frame.columns.name, frame.attrs = None, {}

    casts = {}
    actual = frame.dtypes.to_dict()
    for name, dtype in expected.items():
        if actual[name] != dtype:
            casts[name] = _reconcile(actual[name], dtype)
    return frame.astype(casts) if casts else frame


def _copy(column: pa.ChunkedArray) -> pa.Array:
    array = pa.concat_arrays(column.chunks)
    if pa.types.is_dictionary(array.type):
        values = pa.concat_arrays([array.dictionary])
        return pa.DictionaryArray.from_arrays(
            array.indices, values, ordered=array.type.ordered, safe=False
        )
    return array


def _reconcile(actual: object, expected: object) -> object:
    """Return the dtype for a column that did not come out of Arrow as the meta describes it."""
    if isinstance(actual, pd.StringDtype) and isinstance(expected, pd.StringDtype):
        return expected
    if isinstance(actual, pd.CategoricalDtype) and isinstance(expected, pd.CategoricalDtype):
        return actual  # The meta may not know the categories.
    return pd.concat([pd.Series([], dtype=actual), pd.Series([], dtype=expected)]).dtype
