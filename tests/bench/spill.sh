#!/usr/bin/env bash
# Tests of sa2a-bench spill.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

test_rates() {
    passes 2 spill --dir "$work" --budget 1M --times 4 --chunk 1001 --skew --cold --write-behind --rounds 1
    holds 'near($1, $2 / $3) && $4 > 0.5' of_disk_rate disk_us shuffle_us spilled
}

test_check_can_fail() {
    with_fault skip-piece 2 spill --dir "$work" --budget 1M --times 1 --rounds 1
    expect_all valid false
    expect_one_line 'chunks are missing'
}

"test_$3"
