#!/usr/bin/env bash
# Tests of sa2a-bench items.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

readonly SMALL=(--items 5001 --block 1500 --rounds 1)

test_kernels() {
    passes 2 items "${SMALL[@]}"
    expect method 'sa2a sa2a-whole alltoallv alltoallv-blocks isend isend-prefetch isend-ahead isend-small'
    expect_all kernel histogram
    holds '$1 ~ /^sa2a/ ? $2 > 0 : $1 == $3 ? $2 == 1 : $2 >= 1' method ratio_to_best_mpi best_mpi
    SA2A_PROGRESS=caller launch 0 3 items --kernel gather "${SMALL[@]}"
    expect_lines '^Work: +gather' '^sa2a .* ok$' '^isend-small .* ok$'
    refused '--kernel takes histogram or gather' 1 items --kernel sort
}

test_check_can_fail() {
    with_fault push-other 2 items "${SMALL[@]}"
    expect valid 'false false true true true true true true'
    expect_one_line 'the wrong counts'
    with_fault push-other 2 items --kernel gather "${SMALL[@]}"
    expect_one_line 'the wrong word'
}

"test_$3"
