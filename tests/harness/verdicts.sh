#!/usr/bin/env bash
# Usage: verdicts.sh NAME
#
# Tests that the harness fails when it should.
#
#   PROGRAM       the suite of subject.c
#   CMAKE, CTEST  those programs
#   SANITIZERS    the build's
set -euo pipefail
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/../programs/harness.sh"
unset TEST_MAY_LACK
tests=${SCRIPTS%/*}/tests

# expect_lack WHAT SKIPPED FAILED COMMAND...: the exit status that it has with and without leave.
expect_lack() {
    capture "${@:4}"
    expect_status "$2"
    TEST_MAY_LACK="data $1 rdma" capture "${@:4}"
    expect_status "$2"
    local others
    for others in '' "data ${1}s no-$1"; do
        TEST_MAY_LACK=$others capture "${@:4}"
        expect_status "$3"
        cat out >>err
        expect_text err "TEST_MAY_LACK does not list $1"
    done
}

test_skip_in_a_suite() {
    expect_lack gpu 0 1 "$PROGRAM" --filter 'subject/@(joins|lacks_a_gpu)'
    local -x TEST_WORLD
    for TEST_WORLD in loopback processes; do
        expect_lack gpu 0 1 "$PROGRAM" --filter 'subject/@(joins|a_rank_lacks_a_gpu)'
    done
    TEST_MAY_LACK='' run --filter 'subject/@(joins|does_not_apply)'
    expect_status 0
}

test_skip_in_a_script() {
    expect_lack root 77 1 bash -c "source '$tests/support/skip.bash' && skip root 'on purpose'"
}

test_a_transport_that_will_not_load() {
    touch libucp.so.0
    TEST_WORLD=processes SA2A_TRANSPORT=ucx LD_LIBRARY_PATH=$PWD run --filter subject/joins
    expect_status 1
    expect_text err sa2a_comm_create
}

test_a_race_in_a_rank() {
    [[ $SANITIZERS == *thread* ]] || skip inapplicable "needs ThreadSanitizer"
    local -x TEST_WORLD
    for TEST_WORLD in loopback processes; do
        run --filter subject/races
        expect_status 1
        expect_text err "ThreadSanitizer: data race"
    done
}

test_verdicts_of_ctest() {
    cat >CMakeLists.txt <<PROJECT
cmake_minimum_required(VERSION 3.21)
project(verdicts NONE)
enable_testing()
include("$tests/support/runs.cmake")
sa2a_add_run(passes "$PROGRAM" ARGS --filter subject/joins)
sa2a_add_run(matches-nothing "$PROGRAM" ARGS --filter subject/misspelt)
sa2a_add_run(never-applies "$PROGRAM" ARGS --filter subject/does_not_apply)
sa2a_add_run(lacks-a-gpu "$PROGRAM" ARGS --filter subject/lacks_a_gpu)
sa2a_add_run(unbuilt "$PROGRAM" NEEDS ABSENT)
PROJECT
    capture "$CMAKE" .
    expect_status 0
    capture "$CTEST"
    local verdict
    for verdict in passes:Passed {matches-nothing,never-applies}:Failed {lacks-a-gpu,unbuilt}:Skipped; do
        grep -Eq ": ${verdict%:*} [.* ]+${verdict#*:}" out || die "not $verdict: $(cat out)"
    done
    expect_lack gpu 0 8 "$CTEST" --output-on-failure -R lacks-a-gpu
    expect_lack software 0 8 "$CTEST" --output-on-failure -R unbuilt
}

run_test "$1"
