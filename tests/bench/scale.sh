#!/usr/bin/env bash
# Tests of sa2a-bench scale.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

test_ratios() {
    passes 2 scale --chunks 1000 --exchanges 20
    expect grows 'chunks exchanges'
    expect count '1000 20'
    holds 'near($1, $2 / $3)' ratio tenfold_us median_us
}

test_check_can_fail() {
    with_fault insert-less 2 scale --chunks 5 --exchanges 2
    expect_all valid false
    expect_one_line 'a chunk is wrong or out of order'
    with_fault insert-nothing 2 scale --chunks 5 --exchanges 2
    expect_one_line 'chunks are missing'
}

"test_$3"
