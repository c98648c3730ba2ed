"""Tables that pyarrow makes, shuffles through ctypes, and validates; and the documented hash.

LIBSA2A names the library. TEST_ARROW_FILES may name a folder of Arrow's integration streams.
"""

import contextlib
import ctypes as c
import math
import os
import random
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest

lib = c.CDLL(os.environ["LIBSA2A"])
lib.sa2a_last_error.restype = c.c_void_p
WHOLE_DICTIONARIES = 1
PRIME = 2**61 - 1
N = 300


class ShuffleParams(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("op_id", c.c_uint64),
        ("group", c.c_void_p),
        ("n_partitions", c.c_uint32),
        ("rest", c.c_uint32 * 31),
    )


class ArrowParams(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("schema", c.c_void_p),
        ("keys", c.POINTER(c.c_char_p)),
        ("n_keys", c.c_size_t),
        ("partition_column", c.c_char_p),
        ("flags", c.c_uint64),
    )


def check(status: int) -> None:
    assert status == 0, c.string_at(lib.sa2a_last_error() + 8)


@contextlib.contextmanager
def opened(capsule: object, name: bytes) -> Iterator[c.c_void_p]:
    """Give the pointer in a capsule, which lives until the block ends."""
    c.pythonapi.PyCapsule_GetPointer.restype = c.c_void_p
    yield c.c_void_p(c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), name))


def shuffle(batches: Sequence[Any], n_partitions: int, flags: int = 0) -> list[Any]:
    """Shuffle by the column "row", and return tables that outlive the communicator."""
    comm, handle, writer = c.c_void_p(), c.c_void_p(), c.c_void_p()
    params = ShuffleParams(c.sizeof(ShuffleParams), n_partitions=n_partitions)
    check(lib.sa2a_comm_create_loopback(None, 1, c.byref(comm)))
    check(lib.sa2a_shuffle_create(comm, c.byref(params), c.byref(handle)))
    source = pa.RecordBatchReader.from_batches(batches[0].schema, batches)
    streams = [(c.c_void_p * 5)() for _ in range(n_partitions)]
    with (
        opened(source.schema.__arrow_c_schema__(), b"arrow_schema") as schema,
        opened(source.__arrow_c_stream__(), b"arrow_array_stream") as stream,
    ):
        table = ArrowParams(c.sizeof(ArrowParams), schema, (c.c_char_p * 1)(b"row"), 1, None, flags)
        check(lib.sa2a_arrow_writer_open(handle, c.byref(table), c.byref(writer)))
        check(lib.sa2a_arrow_insert_stream(writer, stream, 60_000))
        lib.sa2a_arrow_writer_close(writer)
        check(lib.sa2a_shuffle_insert_finished(handle))
        check(lib.sa2a_shuffle_wait(handle, 60_000))
        for partition, out in enumerate(streams):
            check(lib.sa2a_arrow_read(handle, partition, schema, out))
    lib.sa2a_shuffle_destroy(handle)
    check(lib.sa2a_comm_close(comm, 60_000))
    return [pa.RecordBatchReader._import_from_c(c.addressof(out)).read_all() for out in streams]


def numbered(batches: Sequence[Any]) -> list[Any]:
    result, first = [], 0
    for batch in batches:
        rows = pa.array(range(first, first + len(batch)), pa.int64())
        result.append(batch.append_column("row", rows))
        first += len(batch)
    return result


def assert_round_trip(batches: Sequence[Any]) -> None:
    batches = numbered(batches)
    whole = pa.Table.from_batches(batches)
    for n_partitions in (1, 7):
        seen = []
        for table in shuffle(batches, n_partitions):
            table.validate(full=True)
            assert table.schema.equals(whole.schema, check_metadata=True)
            rows = table["row"].to_pylist()
            assert rows == sorted(rows)
            seen += rows
            for i, row in enumerate(rows):
                for got, given in zip(table.slice(i, 1), whole.slice(row, 1), strict=True):
                    # Dictionaries that were shortened have equal values at other indices.
                    assert got.equals(given) or got.to_pylist() == given.to_pylist()
        assert sorted(seen) == list(range(len(whole)))


def columns(seed: int) -> dict[str, Any]:
    """Return a column of each type, nearly all with nulls."""
    rng = random.Random(seed)
    ints = [None if rng.random() < 0.2 else rng.randrange(100) for _ in range(N)]
    words = [None if i is None else f"{seed}é" * (i % 30) for i in ints]
    lists = [None if i is None else words[i : i + i % 4] for i in ints]
    numeric = [pa.type_for_alias(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]
    numeric += [pa.float32(), pa.float64(), pa.date32(), pa.time32("s"), pa.time32("ms")]
    numeric += [pa.time64("us"), pa.time64("ns"), pa.timestamp("s", "Asia/Tokyo")]
    numeric += [f(unit) for f in (pa.timestamp, pa.duration) for unit in ("s", "ms", "us", "ns")]
    numeric += [f(9, 2) for f in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)]
    stringy = [pa.type_for_alias(name) for name in ("string", "binary")]
    stringy += [pa.large_string(), pa.large_binary(), pa.string_view(), pa.binary_view()]
    stringy += [pa.dictionary(pa.uint8(), pa.string(), ordered) for ordered in (False, True)]
    listy = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]

    def derived(make: Any, data_type: Any) -> Any:
        return pa.array([None if i is None else make(i) for i in ints], data_type)

    ids = [rng.choice((2, 5)) for _ in range(N)]
    offsets = pa.array([ids[:i].count(ids[i]) for i in range(N)], pa.int32())
    members = [pa.array(ints), pa.array(words)]
    ends = [*sorted(rng.sample(range(1, N), 49)), N]
    arrays = [
        *(pa.array(ints, t) for t in numeric),
        *(pa.array(words, t) for t in stringy),
        *(pa.array(lists, f(t)) for f in listy for t in (pa.string_view(), stringy[-2])),
        pa.nulls(N),
        pa.array(ints, pa.float32()).cast(pa.float16()),
        pa.array([f"{i:03}" for i in range(N)]),
        derived(lambda i: i % 3 == 0, pa.bool_()),
        derived(lambda i: i * 86_400_000, pa.date64()),
        derived(lambda i: (i, -i, i * 7), pa.month_day_nano_interval()),
        derived(lambda i: bytes([i] * 16), pa.uuid()),
        derived(lambda i: [words[i], None], pa.list_(pa.string(), 2)),
        derived(lambda i: [], pa.list_(pa.int8(), 0)),
        derived(lambda i: [("k", i)] * (i % 3), pa.map_(pa.string(), pa.int8(), keys_sorted=True)),
        derived(lambda i: {"a": lists[i], "b": {"c": ints[i]}}, None),
        pa.UnionArray.from_sparse(pa.array(ids, pa.int8()), members, ["i", "w"], [2, 5]),
        pa.UnionArray.from_dense(pa.array(ids, pa.int8()), offsets, members, ["i", "w"], [2, 5]),
        pa.RunEndEncodedArray.from_arrays(pa.array(ends, pa.int16()), pa.array(words[:50])),
        pa.RunEndEncodedArray.from_arrays(pa.array(ends, pa.int64()), pa.array(lists[:50])),
    ]
    return {f"{i}:{array.type}": array for i, array in enumerate(arrays)}


def test_every_type() -> None:
    first, second = (pa.record_batch(columns(seed), metadata={"a": "b"}) for seed in (1, 2))
    assert_round_trip([first.slice(3, 90), first.slice(7, 0), second.slice(233)])


def test_arrows_own_files() -> None:
    if "TEST_ARROW_FILES" not in os.environ:
        assert "data" in os.environ.get("TEST_MAY_LACK", "data").split()
        pytest.skip("TEST_ARROW_FILES is not set")
    paths = sorted(Path(os.environ["TEST_ARROW_FILES"]).glob("*.stream"))
    assert paths
    for path in paths:
        assert_round_trip(list(pa.ipc.open_stream(path)))


@pytest.mark.parametrize(
    ("ordered", "flags", "expected"),
    [(False, 0, "bd"), (True, 0, "abcde"), (False, WHOLE_DICTIONARIES, "abcde")],
)
def test_what_a_dictionary_keeps(ordered: bool, flags: int, expected: str) -> None:
    column = pa.DictionaryArray.from_arrays([3, None, 1, 3], list("abcde"), ordered=ordered)
    (table,) = shuffle(numbered([pa.record_batch({"x": column})]), 1, flags)
    assert table["x"].to_pylist() == ["d", None, "b", "d"]
    assert table["x"].chunk(0).dictionary.to_pylist() == list(expected)


def hashes(*keys: Any) -> list[int]:
    batch = pa.record_batch({str(i): key for i, key in enumerate(keys)})
    names = (c.c_char_p * len(keys))(*(name.encode() for name in batch.schema.names))
    out = (c.c_uint64 * len(batch))()
    type_capsule, array_capsule = batch.__arrow_c_array__()
    with opened(type_capsule, b"arrow_schema") as s, opened(array_capsule, b"arrow_array") as a:
        check(lib.sa2a_arrow_hash(s, a, names, c.c_size_t(len(keys)), out))
    return list(out)


def documented_hash(*values: float | Decimal | Fraction | None) -> int:
    """Follow docs/tables.md, in exact arithmetic."""
    h = 0
    for value in values:
        if value is None:
            word = 2**61
        elif not math.isfinite(value):
            word = 2**61 + (1 if math.isnan(value) else 2 if value > 0 else 3)
        else:
            word = Fraction(value).numerator * pow(Fraction(value).denominator, -1, PRIME) % PRIME
        h = (h + word + 0x9E3779B97F4A7C15) % 2**64
        h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        h = (h ^ h >> 27) * 0x94D049BB133111EB % 2**64
        h ^= h >> 31
    return h


def test_numbers_hash_as_documented() -> None:
    rng = random.Random(0)
    keys = [
        pa.array([None, -(2**63), 2**63 - 1, -1, PRIME, -PRIME, 2**61]),
        pa.array([True, False]),
    ]
    keys += [pa.array([2**64 - 1, 2**63], pa.uint64()), pa.array([-0.0, math.inf, -math.inf])]
    plain = [pa.type_for_alias(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]
    plain += [pa.float16(), pa.float32(), pa.float64()]
    plain += [pa.decimal32(9, 4), pa.decimal64(18, -3), pa.decimal128(38, 9), pa.decimal256(76, 50)]
    for data_type in plain:
        data = pa.py_buffer(rng.randbytes(700 * data_type.byte_width))
        keys.append(pa.Array.from_buffers(data_type, 700, [None, data]).slice(5))
    for key in keys:
        assert hashes(key) == [documented_hash(value) for value in key.to_pylist()], key.type
    assert hashes([1, 2], [2.5, None]) == [documented_hash(1, 2.5), documented_hash(2, None)]


def test_times_hash_as_seconds() -> None:
    units = {name: Fraction(1, 1000**i) for i, name in enumerate(("s", "ms", "us", "ns"))}
    cases = [(pa.date32(), Fraction(86400)), (pa.date64(), units["ms"])]
    cases += [(pa.timestamp("s", "UTC"), units["s"])]
    for name, unit in units.items():
        time = pa.time32 if name in ("s", "ms") else pa.time64
        cases += [(f(name), unit) for f in (pa.timestamp, pa.duration, time)]
    for data_type, unit in cases:
        key = pa.array([0, 1234, -7], f"int{data_type.bit_width}").view(data_type)
        assert hashes(key) == [documented_hash(tick * unit) for tick in (0, 1234, -7)], data_type


def test_strings_meet_in_every_encoding() -> None:
    words = [None, *("x" * i + str(i) for i in range(600)), "", "", None]
    plain = pa.array(words)
    others = [pa.array(words, t) for t in (pa.large_string(), pa.binary(), pa.string_view())]
    others += [plain.dictionary_encode(), plain.dictionary_encode(null_encoding="encode")]
    others += [pa.array(words, pa.run_end_encoded(pa.int32(), pa.string()))]
    expected = hashes(plain)
    assert len(set(expected)) == len(set(words))
    for other in others:
        assert hashes(other.slice(9)) == expected[9:], other.type
    assert hashes(pa.nulls(1)) == expected[:1]
    assert hashes(pa.array([b"x1"], pa.binary(2))) == expected[2:3]
