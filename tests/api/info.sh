#!/usr/bin/env bash
# Usage: info.sh TEST
#
#   MOCK_DRIVER  the folder of the mock CUDA driver
#   HAVE_UCX     1 if the library was built with UCX
set -euo pipefail
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/../programs/harness.sh"
export LSAN_OPTIONS=detect_leaks=0 # the launchers' libraries leak by themselves
unset "${!SA2A_@}"
export SA2A_TCP_INTERFACES=lo

# No machine has this GPU, so these tests leave the real ones alone.
readonly NO_GPU=(--gpu 99999)

# expect_line PATTERN
expect_line() {
    grep -qxE -- "$1" out || die "no line '$1' in: $(cat out)"
}

test_machine() {
    SA2A_MEMORY_LIMIT=16m run "${NO_GPU[@]}"
    expect_status 0
    expect_line 'sa2a [0-9]+\.[0-9]+\.[0-9]+'
    expect_line '  loopback +works'
    expect_line '  verbs +(works|no): .+'
    expect_line '  RDMA.* +(works|no): .+'
    expect_line '  GPU 99999 +no: there is no (CUDA driver|GPU 99999).*'
    expect_line '  DPA +(works|no): .+'
    expect_line '  SA2A_MEMORY_LIMIT +16MiB +A .+ \(default: 0\)'
    expect_line '  SA2A_VERBS_GID_INDEX +auto +[^()]+'
    expect_line '  rank 0 on .+: (process on CPUs [0-9]|not placed).*'
    [[ ! -s err ]] || die "something on stderr"
}

test_transports() {
    ((HAVE_UCX)) || skip software "needs UCX"
    run "${NO_GPU[@]}"
    expect_line '  ucx +works: UCX [0-9.]+'
    expect_line '  shared +works'

    # Being built in and loading is not the same as working.
    UCX_TLS=tcp UCX_NET_DEVICES=nonesuch run "${NO_GPU[@]}"
    expect_status 0
    expect_line '  ucx +no: UCX .+'
}

test_choice() {
    SA2A_TRANSPORT=tcp run "${NO_GPU[@]}"
    expect_line '  tcp +works: TCP at .+'
    expect_line '  chosen +tcp, because SA2A_TRANSPORT asks for it'
    SA2A_TCP_PORTS=many run "${NO_GPU[@]}"
    expect_line "  chosen +none: SA2A_TCP_PORTS is 'many'.+"

    unset UCX_TLS UCX_NET_DEVICES UCX_TCP_PORT_RANGE
    if ((HAVE_UCX)); then
        UCX_NET_DEVICES=lo run "${NO_GPU[@]}"
        expect_line '  chosen +ucx, because UCX_NET_DEVICES is set'
    fi
    [[ ! -e /dev/infiniband ]] || skip "needs a machine without RDMA"
    run "${NO_GPU[@]}"
    expect_line '  chosen +tcp, because there is no active RDMA port, .+'
}

test_gpu() {
    LD_LIBRARY_PATH=$MOCK_DRIVER run --gpu 1
    expect_status 0
    expect_line '  GPU 1 +works'
    LD_LIBRARY_PATH=$MOCK_DRIVER run --gpu 3
    expect_line '  GPU 3 +no: there is no GPU 3.*'
}

test_paths() {
    local info=("$PROGRAM" "${NO_GPU[@]}")
    export SA2A_TRANSPORT=tcp
    mpirun -n 3 "${info[@]}" : -n 1 env SA2A_SHARE=0 "${info[@]}"
    expect_status 0
    [[ $(grep -c '^sa2a ' out) -eq 1 ]] || die "not exactly one report"
    [[ $(grep -c '^  rank [0-3] on ' out) -eq 4 ]] || die "not one placement for each rank"
    sed -n '/^Paths/,$p' out | diff - <(
        cat <<'END'
Paths
  from 0 to 0: self, 1-2: shared, 3: tcp
  from 1 to 0: shared, 1: self, 2: shared, 3: tcp
  from 2 to 0-1: shared, 2: self, 3: tcp
  from 3 to 0-2: tcp, 3: self
END
    ) || die "the paths differ"
}

test_usage() {
    run --help
    expect_status 0
    expect_text out "Usage: sa2a-info"
    run --bogus
    expect_failure 2 "unknown option '--bogus'"
    run extra
    expect_failure 2 "unexpected argument 'extra'"
    run --gpu -1
    expect_failure 2 "--gpu takes a whole number"
    SA2A_SHARE=maybe run
    expect_failure 1 "SA2A_SHARE is 'maybe'"
    OUTPUT=/dev/full run "${NO_GPU[@]}"
    expect_failure 1 "cannot write to standard output"

    SA2A_SHARE=0 SA2A_SHAER=0 run "${NO_GPU[@]}" --ranks 3
    expect_status 0
    expect_line '  from 2 to 0-1: loopback, 2: self'
    expect_text err "warning: SA2A_SHAER is not a setting"
}

run_test "$1"
