#!/usr/bin/env bash
# Usage: info.sh TEST
#
#   MOCK_DRIVER  the folder of the mock CUDA driver
#   DAMAGED      the program with damage.c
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
    expect_line '  GPU 99999 +no: (cannot load the CUDA driver|there is no GPU 99999).*'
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
    [[ ! -e /dev/infiniband ]] || skip inapplicable "needs a machine without RDMA"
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

# expect_rows PATH SENT FORWARDED PAIR MEMORY...: each has passed, with a latency and a bandwidth.
expect_rows() {
    local memory number='0*[0-9.]*[1-9][0-9.]*'
    for memory in "${@:5}"; do
        expect_line "\| $memory +\| $1 +\| passed \| +$2/$2 \| +$3/$3 \| +$4 \| +$number \| +$number \|"
    done
}

readonly ON_HOST=(copied pool wrapped read-only) ON_GPU=(pinned device)

# Each rank sends 5 chunks by each of its paths, and forwards all that it gets by each. Ranks 0 and 1
# share memory and have a GPU, and rank 2 does neither.
test_self_test() {
    export SA2A_TRANSPORT=tcp
    mpirun -n 2 env LD_LIBRARY_PATH="$MOCK_DRIVER" "$PROGRAM" --self-test --gpu 1 : \
        -n 1 env SA2A_SHARE=0 "$PROGRAM" --self-test "${NO_GPU[@]}"
    expect_status 0
    expect_rows self 15 40 '0 to 0' "${ON_HOST[@]}"
    expect_rows shared 10 25 '0 to 1' "${ON_HOST[@]}"
    expect_rows tcp 15 40 '0 to 2' "${ON_HOST[@]}"
    expect_rows self 10 30 '0 to 0' "${ON_GPU[@]}"
    expect_rows shared 10 20 '0 to 1' "${ON_GPU[@]}"
    expect_rows tcp 10 30 '0 to 2' "${ON_GPU[@]}"
    expect_line 'Not tested: pinned and device memory from 1 of 3 ranks\. On rank 2, (cannot load|there is no) .+'
    expect_line 'The self-test passed\.'
}

test_self_test_notices_damage() {
    PROGRAM=$DAMAGED LD_LIBRARY_PATH=$MOCK_DRIVER run --self-test --gpu 1 --ranks 2
    expect_status 1
    expect_line '\| wrapped +\| shared +\| FAILED \| +10/10 \| +18/20 \|.*'
    expect_line '\| device +\| self +\| FAILED \| +10/10 \| +18/20 \|.*'
    expect_rows shared 10 20 '0 to 1' copied pool read-only pinned
    expect_line 'The self-test FAILED\.'
    expect_text err "lost or damaged in 4 rows"
}

test_a_stalled_rank_is_named() {
    local moment
    for moment in first last; do
        mpirun -n 1 "$PROGRAM" --timeout 2 "${NO_GPU[@]}" : -n 1 env STALLS=$moment "$DAMAGED" "${NO_GPU[@]}"
        expect_status 1
        grep -qE '^sa2a-info: .*timed out.* rank 1 ' err || die "rank 1 is not named in: $(cat err)"
    done
}

test_meeting_under_mpich() {
    command -v mpiexec.hydra >/dev/null || skip software "needs MPICH"
    mkdir folder
    capture timeout "$TIMEOUT_S" mpiexec.hydra -launcher fork -localhost 127.0.0.1 \
        -hosts 127.0.0.1 -iface lo -n 2 "$PROGRAM" --meet folder "${NO_GPU[@]}"
    expect_status 0
    expect_line '  from 1 to 0: shared, 1: self'
}

# As under torchrun.
test_meeting() {
    local transport=tcp
    ((!HAVE_UCX)) || transport=ucx
    export WORLD_SIZE=2 SA2A_SHARE=0 SA2A_TRANSPORT=$transport UCX_NET_DEVICES=lo
    mkdir folder
    RANK=1 timeout "$TIMEOUT_S" "$PROGRAM" --self-test --meet folder "${NO_GPU[@]}" >other &
    RANK=0 run --self-test --meet folder "${NO_GPU[@]}"
    wait "$!" || die "rank 1 failed"
    expect_status 0
    expect_rows "$transport" 10 20 '0 to 1' "${ON_HOST[@]}"
    [[ ! -s other ]] || die "rank 1 printed too"
    rmdir folder || die "files are left"

    RANK=2 run --meet folder
    expect_failure 1 "rank 2 of 2"
    RANK=0 run --meet folder --ranks 2
    expect_failure 2 "cannot be combined"
    RANK=0 run --meet folder "${NO_GPU[@]}"
    expect_status 1
    expect_text err "cannot write folder/sa2a-0-0: No such file or directory"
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
    run --timeout 0
    expect_failure 2 "--timeout takes a whole number"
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
