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

"test_$3"
