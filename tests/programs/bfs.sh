#!/usr/bin/env bash
# Usage: bfs.sh TEST
#
#   TEST_MATRICES  a folder with ca-GrQc of the SuiteSparse collection
set -euo pipefail
FIXTURES=$(cd "$(dirname "$0")/matrices" && pwd)
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/harness.sh"

# expect_search VERTICES DISTANCE
expect_search() {
    expect_status 0
    expect_text out "reached    $1 vertices, the farthest at distance $2"
    expect_text out "valid      yes"
}

# write_grid SIDE: edges lead right and down.
write_grid() {
    awk -v n="$1" 'BEGIN {
        print "%%MatrixMarket matrix coordinate pattern general"
        print n * n, n * n, 2 * n * (n - 1)
        for (v = 1; v <= n * n; v++) {
            if (v % n) print v, v + 1
            if (v + n <= n * n) print v, v + n
        } }' >grid.mtx
}

test_directed_grid() {
    write_grid 9
    run grid.mtx
    expect_search 81 16
    run --ranks 5 --source 41 grid.mtx
    expect_search 25 8
    run --ranks 3 --source 81 grid.mtx
    expect_search 1 0
    SA2A_SHARE=0 launch 3 grid.mtx
    expect_search 81 16
}

test_wide_matrix_and_idle_ranks() {
    printf '%s\n' '%%MatrixMarket matrix coordinate pattern general' '2 4 2' '1 2' '2 4' >wide.mtx
    run --ranks 7 wide.mtx
    expect_search 3 2
}

test_level_beyond_the_memory_limit() {
    awk 'BEGIN {
        print "%%MatrixMarket matrix coordinate pattern symmetric"
        print 60000, 60000, 59999
        for (v = 2; v <= 60000; v++) print v, 1 }' >star.mtx
    SA2A_MEMORY_LIMIT=64K run --ranks 3 --source 2 star.mtx
    expect_search 60000 2
}

test_bad_input() {
    expect_common_usage "$FIXTURES/pattern.mtx"
    run
    expect_failure 2 "expected one matrix file, but got 0"
    run --source 0 "$FIXTURES/pattern.mtx"
    expect_failure 2 "--source takes a whole number from 1"
    run --ranks 2 --source 5 "$FIXTURES/pattern.mtx"
    expect_failure 1 "the graph has 4 vertices, so no vertex 5"
    run --ranks 2 absent.mtx
    expect_failure 1 "absent.mtx: "
}

test_real_graph() {
    [[ -n ${TEST_MATRICES:-} ]] || skip data "TEST_MATRICES is not set"
    run --ranks 4 --source 4234 "$TEST_MATRICES/ca-GrQc.mtx"
    expect_search 4158 10
}

run_test "$1"
