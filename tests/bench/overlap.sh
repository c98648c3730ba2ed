#!/usr/bin/env bash
# Tests of sa2a-bench overlap.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

test_hidden_share() {
    SA2A_SHARE=0 passes 2 overlap --chunks 3 --bytes 100001 --rounds 3
    expect method 'sa2a ialltoallv ialltoallv-test'
    holds '(share = ($2 + $3 - $4) / ($2 < $3 ? $2 : $3)) < 0 ? $1 == 0 : near($1, share > 1 ? 1 : share)' \
        hidden exchange_us compute_us both_us
}

test_table() {
    launch 0 3 overlap --chunks 1 --bytes 1K --rounds 1
    expect_lines '^sa2a .*% +ok$' '^ialltoallv-test .*% +ok$'
    refused 'needs 2 ranks' 1 overlap
}

test_check_can_fail() {
    with_fault word-bit 2 overlap --chunks 2 --bytes 1K --rounds 1
    expect_all valid false
    expect_one_line 'has the wrong bytes'
}

"test_$3"
