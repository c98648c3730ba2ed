"""Gives Dask the same hashes of numeric keys as pandas does, in less time.

pandas makes a dozen arrays as long as the keys. A worker is set to give freed memory back at once,
so each of those is new pages. This works in place, on as many rows at a time as fit in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import hash_object_dispatch
from numpy.typing import NDArray

BLOCK_ROWS = 1 << 14

# Dask turns numbers of every type into floats before it hashes them.
DTYPES = [np.dtype("float64"), *(np.dtype(f"M8[{unit}]") for unit in ("s", "ms", "us", "ns"))]
NEGATIVE_ZERO = -(1 << 63)  # its bits, as an integer


class Hasher:
    """Stands in for Dask's hash of a DataFrame, and leaves to that whatever it does not know."""

    def __init__(self, original: Callable[..., pd.Series]) -> None:
        self.original = original
        self.n_workers = 0  # that use it in this process

    def __call__(self, frame: pd.DataFrame, *args: Any, **options: Any) -> pd.Series:
        known = not args and options == {"index": False} and len(frame) >= BLOCK_ROWS
        if known and not frame.empty and all(map(_is_known, frame.dtypes)):
            return self.hash_keys(frame)
        return self.original(frame, *args, **options)

    def hash_keys(self, frame: pd.DataFrame) -> pd.Series:
        columns = [column.to_numpy() for _, column in frame.items()]
        hashes = _hash_rows([column.view(np.uint64) for column in columns])
        for column in columns:
            # Versions of pandas differ on whether all NaNs are one value, and both zeros.
            bits = column.view(np.int64)
            if column.dtype.kind == "f" and (np.isnan(column.min()) or bits.min() == NEGATIVE_ZERO):
                odd = np.isnan(column) | (bits == NEGATIVE_ZERO)
                hashes[odd] = self.original(frame[odd], index=False)
        return pd.Series(hashes, frame.index, copy=False)

    def agrees(self) -> bool:
        """Say whether the original is the function that this one knows."""
        values = np.arange(-3, 4) * 123_456_789
        frame = pd.DataFrame({i: values.astype(dtype) for i, dtype in enumerate(DTYPES)})
        frame.iloc[0] = None
        samples = [frame, frame.iloc[:, :1] / 7]
        return all(self.hash_keys(s).equals(self.original(s, index=False)) for s in samples)


def install() -> Hasher:
    """Have Dask use a `Hasher` in this process, until each caller has passed it to `uninstall`."""
    hasher = hash_object_dispatch.dispatch(pd.DataFrame)
    if not isinstance(hasher, Hasher):
        hasher = Hasher(hasher)
        if hasher.agrees():
            hash_object_dispatch.register(pd.DataFrame, hasher)
    hasher.n_workers += 1
    return hasher


def uninstall(hasher: Hasher) -> None:
    hasher.n_workers -= 1
    if hasher.n_workers == 0 and hash_object_dispatch.dispatch(pd.DataFrame) is hasher:
        hash_object_dispatch.register(pd.DataFrame, hasher.original)


def _is_known(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype in DTYPES


def _hash_rows(columns: Sequence[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Mix each value as SplitMix64 does, and combine a row's as Python once hashed a tuple."""
    n_rows = len(columns[0])
    # Arrow's allocator keeps freed pages for a moment.
    hashes = np.frombuffer(pa.allocate_buffer(8 * n_rows), np.uint64)
    scratch = np.empty((2, BLOCK_ROWS), np.uint64)
    for start in range(0, n_rows, BLOCK_ROWS):
        block = hashes[start : start + BLOCK_ROWS]
        mixed, shifted = scratch[:, : len(block)]
        block[:], factor = 0x345678, 1000003
        for i, column in enumerate(columns):
            values = column[start : start + BLOCK_ROWS]
            np.bitwise_xor(values, np.right_shift(values, 30, out=shifted), out=mixed)
            mixed *= 0xBF58476D1CE4E5B9
            mixed ^= np.right_shift(mixed, 27, out=shifted)
            mixed *= 0x94D049BB133111EB
            mixed ^= np.right_shift(mixed, 31, out=shifted)
            block ^= mixed
            block *= factor
            factor += 82520 + 2 * (len(columns) - i)
        block += 97531
    return hashes
