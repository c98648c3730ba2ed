#!/usr/bin/env bash
# Tests of sa2a-bench threads.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

test_rates() {
    passes 2 threads --threads 1,3 --chunks 10000 --bytes 13 --rounds 3
    expect threads '1 3'
    holds 'near($1, 10000 / $2)' million_chunks_s median_us
    holds "near(\$1, $(field median_us | head -1) / \$2)" speedup median_us
}

test_one_rank() {
    launch 0 1 threads --threads 4 --chunks 3 --rounds 1
    expect_lines '^ +1 .* 1\.00 +ok$' '^ +4 .* ok$'
    refused '--threads takes a whole number from 1' 1 threads --threads 0
}

test_check_can_fail() {
    with_fault word-bit 1 threads --chunks 100 --rounds 1
    expect_all valid false
    expect_one_line 'has the wrong bytes'
}

"test_$3"
