#!/usr/bin/env bash
# Tests of sa2a-bench shuffle, and of its peer in Python.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

test_spilling() {
    passes 2 shuffle --rows 20000 --partitions 1,100 --rounds 1 --budget 1M --spill-dir "$work"
    expect partitions '1 100'
    holds 'near($1 / $2, 169) && $3 > 0' bytes rows disk_s
}

test_check_can_fail() {
    with_fault row-less 2 shuffle --rows 100 --partitions 3 --rounds 1
    expect_all valid false
    expect_one_line 'rows are missing'
}

test_peer() {
    local python=${TEST_PYTHON:-python3}
    "$python" -c 'import mpi4py, numpy, pyarrow' 2>/dev/null ||
        skip software "$python lacks mpi4py, NumPy or pyarrow"
    bench=$python launch 0 2 -m mpi4py "$scripts/../bench/shuffle/pyarrow_mpi.py" \
        --rows 20000 --partitions 1 101 --rounds 1
    expect_all valid true
    holds 'near($1 / 20000, 169)' bytes
}

"test_$3"
