#!/usr/bin/env bash
# Usage: partition.sh NAME
#
# Tests of sa2a-partition. See harness.sh for the variables.
set -euo pipefail
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/../../programs/harness.sh"

test_partition() {
    run --ranks 3 --rows 100001
    ! grep -q 'there is no GPU:' out err || skip gpu "$(cat out err)"
    expect_status 0
    grep -q '^300003 rows reached' out || die "not every row arrived: $(cat out)"
}

run_test "$1"
