#!/usr/bin/env bash
# Tests of sa2a-bench pingpong.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

test_usage() {
    refused 'needs 2 ranks' 1 pingpong
    refused '-a and -s exclude' 2 pingpong -a -s 8
    refused '-n and -D exclude' 2 pingpong -n 5 -D 1
    refused "-i takes a whole number.*'first'" 2 pingpong -i first
    refused "unknown method 'sa2'" 2 pingpong --method mpi,sa2
    refused '--buffers takes' 2 pingpong --buffers managed
    refused 'mpi cannot run' 2 pingpong --buffers cuda --method mpi
    refused 'device-copy cannot run' 2 pingpong --bw --method device-copy
}

test_latency() {
    passes 2 pingpong -n 101
    expect method 'sa2a mpi'
    expect transport 'tcp null'
    expect_all iterations 101
    holds '0 < $1 && $1 <= $2 && $2 <= $3 && $3 <= $4 && $4 <= $5' \
        min_us typical_us p99_us p999_us max_us
    holds '$1 <= $2 && $2 <= $3' min_us average_us max_us
    holds "near(\$1, \$2 / $(field typical_us | tail -1))" time_ratio typical_us
}

test_bandwidth() {
    passes 2 pingpong --bw -s 1000 -n 100 -t 10
    expect_all iterations 100
    holds 'near($1 * 1.048576, $3 * 1000) && near($2, $3 * 8) && $1 <= $4' \
        average_mib_s average_gbit_s million_messages_s peak_mib_s
}

test_tables() {
    launch 0 2 pingpong -n 10 -s 8,16
    expect_lines '#bytes #iterations t_min\[usec\].*99\.9%' '^ +16 +10 .* ok +sa2a$' \
        '^Library: +sa2a runs on tcp '
    launch 0 2 pingpong -n 10 --bw --report_gbits
    expect_lines 'BW peak\[Gb/sec\] +BW average\[Gb/sec\] MsgRate' '^ +65536 +10 .* 1\.00 +ok +mpi$'
}

test_all_sizes() {
    passes 2 pingpong -a -n 2 --method mpi
    holds '$1 == 2 ^ NR' bytes
    [[ $(field bytes | tail -1) == 8388608 ]] || fail "the last size is not 8 MiB"
}

test_modes() {
    local mode

    for mode in -n20 '-b -D0.01' '--bw -n20' '--bw -b -n20 --no-validate'; do
        # shellcheck disable=SC2086
        passes 2 pingpong $mode -s 0,13,300K --method sa2a,sa2a-copy,sa2a-loopback,mpi
    done
}

# The tests of verbs and of the DPA run this too, and name their transport and progress mode.
test_unshared() {
    local progress=${SA2A_PROGRESS:-caller}

    SA2A_SHARE=0 SA2A_PROGRESS=$progress passes 2 pingpong -n 5 -s 8,2M --method sa2a
    expect_all transport "${SA2A_TRANSPORT:-tcp}"
    expect path 'inline transport'
    expect_lines "SA2A_PROGRESS=$progress"
}

test_loopback() {
    local progress

    for progress in thread caller; do
        SA2A_PROGRESS=$progress passes 2 pingpong -n 50 -s 8,2M --method sa2a-loopback
        expect_all transport loopback
        expect_all iterations 50
        expect path 'inline shared'
    done
}

test_verbs_flags() {
    passes 2 pingpong -n 1 --method sa2a -d rxe7 -i 2 -x 3
    expect_lines 'SA2A_VERBS_DEVICE=rxe7 SA2A_VERBS_PORT=2 SA2A_VERBS_GID_INDEX=3'
}

test_check_can_fail() {
    local method

    for method in sa2a sa2a-loopback mpi; do
        with_fault byte-to-0 2 pingpong -n 50 -s 99 --method $method
        expect valid false
        expect_one_line "rank 0: $method: message 20 has the wrong bytes"
    done
    with_fault byte-to-1 2 pingpong -n 50 -s 99 --method sa2a-loopback
    expect_one_line 'sa2a-loopback: message 20 has the wrong bytes'
    with_fault swap-words 2 pingpong -n 5 -s 16 --bw -b
    expect_one_line 'message 0 has the wrong bytes'
    with_fault value-again 2 pingpong -n 50 --no-validate
    expect_one_line 'rank 1: sa2a: message 20 repeats an earlier value'
    with_fault value-ahead 2 pingpong -n 50 --no-validate
    expect_one_line 'rank 1: sa2a: message 20 is missing or out of order'

    BENCH_FAULT=byte-to-0 bench=$faulty passes 2 pingpong -n 50 --no-validate
}

"test_$3"
