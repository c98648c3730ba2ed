#!/usr/bin/env bash
# Tests of sa2a-bench exchange.
# shellcheck disable=SC2016  # the conditions are awk's
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

# exchange RANKS OPTION...
exchange() {
    passes "$1" exchange --rounds 3 --warmup 1 "${@:2}"
}

# caught FAULT METHOD MESSAGE
caught() {
    with_fault "$1" 2 exchange --rounds 3 --warmup 0 --chunks 4 --bytes 99 --method "$2"
    expect_all valid false
    expect_one_line "$3"
}

test_help() {
    "$bench" --help >"$out" 2>"$err"
    grep -q '^  exchange ' "$out" || fail "exchange is not listed"
    launch 0 2 exchange --help
    [[ $(grep -c '^Usage:' "$out") == 1 ]] || fail "the help is not printed once"
}

test_usage() {
    refused 'no command' 2
    refused "unknown command 'swap'" 2 swap
    refused "unknown option '--colour'" 2 exchange --colour
    refused "unexpected argument 'now'" 2 exchange now
    refused '--bytes needs a value' 2 exchange --bytes
    refused "--bytes takes a size.*'4X'" 2 exchange --bytes 4X
    refused "--chunks takes a whole number.*'-1'" 2 exchange --chunks -1
    refused "--rounds takes a whole number from 1" 2 exchange --rounds 0
    refused "--skew takes a number.*'nan'" 2 exchange --skew nan
    refused "unknown method 'fastest'" 2 exchange --method probe,fastest
    refused '--format takes' 2 exchange --format xml
    refused '--pattern takes' 2 exchange --pattern star
    refused '--degree does not apply' 2 exchange --pattern stencil --degree 1
    refused '--degree 2 needs more than 2 ranks' 2 exchange --degree 2
    refused 'one rank has nobody' 1 exchange
    refused 'more than 1 PiB' 2 exchange --chunks 1000000000000 --bytes 1g
}

test_counts_too_large_for_mpi() {
    refused 'probe cannot run: .*16 GiB' 2 exchange --method probe --chunks 17 --bytes 1g
    refused 'perchunk cannot run: .*16 GiB' 2 exchange --method perchunk --bytes 16g
    launch 2 2 exchange --method mpi --bytes 16g
    [[ $(grep -c 'is left out' "$err") == 6 ]] || fail "the group's methods were not left out"
}

test_json() {
    local value='("[^"\\]*"|[0-9]+(\.[0-9]+)?|true|false|null)'

    launch 0 2 exchange --format json --chunks 3 --bytes 64 --rounds 20
    expect method 'sa2a sa2a-copy sa2a-stream sa2a-discover sa2a-plan alltoallv neighbor probe nbx perchunk persistent floor'
    grep -vE "^\{(\"[a-z0-9_]+\":$value,)*\"[a-z0-9_]+\":$value}$" "$out" && fail "not JSON"
    expect_all valid true
    expect_all rounds 20
    expect_all round_bytes 384
    holds '$1 + 0 > 0 && $2 + 0 > 0' median_us first_round_us
}

test_csv() {
    launch 0 2 exchange --format csv --chunks 1 --bytes 8 --method sa2a,floor --rounds 1
    [[ $(cut -d, -f1,6 "$out" | paste -sd ' ') == 'method,valid sa2a,true floor,true' ]] ||
        fail "wrong rows"
    [[ $(sed 's/"[^"]*"//g' "$out" | awk -F, '{ print NF }' | sort -u | wc -l) == 1 ]] ||
        fail "the rows differ in width"

    cp "$scripts/../tests/programs/matrices/pattern.mtx" "$work/=1,2.mtx"
    cd "$work"
    launch 0 2 exchange --format csv --pattern '=1,2.mtx' --method sa2a --rounds 1
    expect_lines ",\"'=1,2\\.mtx\","
}

test_table() {
    launch 0 2 exchange --chunks 2 --rounds 3 --method sa2a,probe,floor
    expect_lines '^CPUs: +[0-9]' '^Memory: +[0-9.]+ MiB' '^Versions: sa2a [0-9].*MPI' \
        '^sa2a .* ok +tcp, [0-9]+% shared$' '^floor .* 1\.00 +ok$' 'best MPI method is probe' \
        "^Library: +sa2a runs on tcp \(.+\).*'shared'" '^Settings: .*SA2A_PROGRESS=thread'
}

test_ratios() {
    exchange 2 --chunks 4 --method sa2a,sa2a-copy,probe,nbx-copy,floor
    expect best_mpi 'probe nbx-copy probe nbx-copy probe'
    paste <(field median_us) <(field ratio_to_best_mpi) <(field ratio_to_floor) | awk '
        function near(a, b) { return a - b < 0.001 + b / 100 && b - a < 0.001 + b / 100 }
        { time[NR] = $1; mpi[NR] = $2; floor[NR] = $3 }
        END { exit !(near(mpi[1], time[1] / time[3]) && near(mpi[2], time[2] / time[4]) &&
                     near(floor[1], time[1] / time[5])) }' || fail "a ratio is not of the medians"

    exchange 2 --chunks 4 --method sa2a
    expect ratio_to_best_mpi null

    exchange 2 --chunks 4 --method sa2a,sa2a-plan,persistent
    expect best_mpi 'null persistent persistent'
}

test_paths() {
    SA2A_SHARE=1 exchange 2 --method sa2a,probe
    expect path 'shared null'
    expect peer_path 'shared null'
    SA2A_SHARE=0 exchange 2 --method sa2a,probe
    expect path 'transport null'
    expect peer_path 'tcp null'
}

test_between_hosts() {
    need_hosts
    "$scripts/hosts" 2 1 -- "$bench" exchange --format json --chunks 2 --rounds 3 \
        --method all >"$out" 2>"$err" </dev/null || fail "exit status $?"
    expect_one_line 'floor is left out: it needs all ranks on one host'
    expect_all valid true
    expect_all hosts 2
    expect_lines '"method":"sa2a",.*"transport":"tcp","path":"transport",.*"peer_path":"tcp"'
}

# Edges of 64 bytes go through carriers, which they reach through shared memory. Large ones do not.
test_plan_between_hosts() {
    need_hosts
    local run=("$scripts/hosts" 2 2 -- "$bench" exchange --format json --method sa2a-plan --degree 3
        --chunks 1 --rounds 20)
    "${run[@]}" --bytes 64 >"$out" 2>"$err" </dev/null || fail "exit status $?"
    expect_lines '"valid":true.*"path":"shared"'
    "${run[@]}" --bytes 64k >"$out" 2>"$err" </dev/null || fail "exit status $?"
    expect_lines '"valid":true.*"path":"transport"'
}

test_sizes() {
    exchange 2 --method all --chunks 0
    exchange 2 --method all --chunks 5 --bytes 0
    exchange 2 --method all --chunks 5000 --bytes 13
    exchange 2 --method all --chunks 65 --bytes 20001 --memory 1M
    exchange 2 --method all --chunks 2 --bytes 3M --memory 1M
    exchange 1 --method all --degree 0
}

test_lists() {
    passes 2 exchange --method sa2a --chunks 1,3 --bytes 8,1K --seconds 0.001
    expect round_bytes '16 2048 48 6144'
    passes 2 exchange --method sa2a --chunks 1,3 --bytes 8,1K --paired --seconds 0.001
    expect round_bytes '16 6144'
    refused '--paired needs as many' 2 exchange --chunks 1,3 --paired
    refused "--bytes takes a size.*''" 2 exchange --bytes 8,
    refused '--bytes takes no value as long' 2 exchange --bytes "8,$(printf %070d 1)"
    refused '--seconds takes a time above 0' 2 exchange --seconds 0
}

test_ucc() {
    if [[ $BENCH_HAS_UCC == 1 ]]; then
        exchange 3 --method ucc --degree 2 --chunks 0,5 --bytes 13,100K
        caught word-bit ucc 'has the wrong bytes'
    else
        refused 'ucc cannot run: .*without UCC' 2 exchange --method ucc
    fi
}

test_patterns() {
    local small=(--method all --chunks 40 --bytes 100)

    exchange 3 "${small[@]}" --degree 2
    expect_all edges 6
    exchange 4 "${small[@]}" --pattern stencil
    expect_all edges 8
    exchange 4 "${small[@]}" --pattern random --degree 2
    expect_all edges 8
    exchange 4 "${small[@]}" --pattern incast
    expect_all edges 3
}

test_skew() {
    local even=$((2 * 2000 * 1000)) bytes

    exchange 2 --method all --chunks 2000 --bytes 1000 --skew 1
    bytes=$(field round_bytes | sort -u)
    ((bytes != even && bytes > even * 8 / 10 && bytes < even * 12 / 10)) ||
        fail "$bytes bytes are not near a mean of $even"
}

# With two rows a rank, rank 0 needs x3, x4 and x5, rank 1 needs x1 and x2, and rank 2 needs x1.
test_matrix() {
    printf '%s\n' '%%MatrixMarket matrix coordinate pattern symmetric' '6 6 6' \
        '1 1' '3 1' '3 2' '4 1' '5 1' '6 5' >"$work/a.mtx"
    exchange 3 --method all --pattern "$work/a.mtx"
    expect_all edges 4
    expect_all round_bytes $((6 * 8))

    sed -i 's/^6 5$/7 5/' "$work/a.mtx"
    launch 1 3 exchange --pattern "$work/a.mtx"
    expect_one_line 'a\.mtx.*8'
    launch 1 3 exchange --pattern "$work/absent.mtx"
    expect_one_line 'absent\.mtx'
}

test_pause() {
    local start=${EPOCHREALTIME/./}

    exchange 2 --method sa2a-plan,probe --chunks 1 --bytes 64 --pause 0.2
    expect_all rounds 3
    ((${EPOCHREALTIME/./} - start >= 2 * 3 * 200000)) || fail "some round had no pause"
    refused '--pause takes a time above 0' 2 exchange --pause 0
}

test_stream_stays_small() {
    exchange 2 --method sa2a-stream --memory 16M --chunks 65536 --bytes 16K --rounds 1 --warmup 0
    (($(field peak_resident_bytes) < 96 << 20)) || fail "96 MiB or more were resident"
}

test_check_can_fail() {
    caught word-bit all 'rank 0: sa2a: in round 0, chunk 0 from rank 1 has the wrong bytes'
    caught drop all 'rank 1: sa2a: in round 2, chunk 3 from rank 0 is missing'
    caught tail-bit probe 'has the wrong bytes'
    caught stale probe 'chunk 3 from rank 0 has the wrong metadata'
    caught shorten probe 'chunk 3 from rank 0 has the wrong size'
    caught repeat probe 'chunk 4 from rank 0 was never sent'
    caught stranger probe 'chunk 0 from rank 1 was never sent'
    caught cut probe 'chunk 3 from rank 0 is cut short'
}

# The other rank is left waiting, in each of the three ways to wait.
test_one_rank_fails() {
    local method

    for method in sa2a probe floor; do
        with_fault mpi-error 2 exchange --method $method --rounds 90
        expect_one_line 'rank 1: .*[Ii]nvalid rank'
    done
}

test_no_memory() {
    (
        ulimit -v $((4 << 20))
        launch 1 2 exchange --method probe --chunks 8 --bytes 1g
    )
    expect_one_line 'cannot allocate'
}

test_library_errors() {
    SA2A_SHARE=perhaps launch 1 2 exchange --method sa2a
    expect_one_line 'SA2A_SHARE'
    SA2A_SHAER=0 launch 0 2 exchange --method sa2a --rounds 1 --format json
    grep -q '^sa2a-bench: rank 0: .*SA2A_SHAER' "$err" || fail "the library's warning is not shown"
    expect valid true
}

"test_$3"
