#!/usr/bin/env bash
# Tests of scripts/bench.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

results=$work/results

# compare STATUS ARGUMENT...: the script must exit with STATUS. Its report is then in `out`.
compare() {
    local status=0

    (($(nproc) >= 2)) || skip platform "needs two cores"
    "$scripts/bench" --build "${bench%/bin/*}" --output "$results" --quick --cores 2 "${@:2}" \
        >"$out" 2>"$err" || status=$?
    [[ $status == "$1" ]] || fail "exit status $status, not $1"
    [[ ! -f $results/report.md ]] || cp "$results/report.md" "$out"
}

# Puts the ratios of exchange.csv in `out`.
judge() {
    awk -f "$scripts/bench.d/csv.awk" -f "$scripts/bench.d/ratios.awk" "$work/exchange.csv" \
        >"$out" 2>"$err"
}

test_usage() {
    compare 2 --parts shared,fast
    compare 2 --seconds 0
    compare 2 "$work/absent.mtx"
    compare 2 --output
    compare 2 --pml cm
    compare 2 --prefix "$work"
    compare 2 --cores $(($(nproc) + 1))
}

test_no_more_ranks_than_cores() {
    local cores most

    for cores in 2:2 7:2 15:8 16:16; do
        "$scripts/bench" --list --cores "${cores%:*}" >"$out" 2>"$err"
        most=$(sed -nE 's/.*(mpirun -n|\/hosts) ([0-9]+) .*/\2/p' "$out" | sort -n | tail -1)
        [[ $most == "${cores#*:}" ]] || fail "the largest job on ${cores%:*} cores has $most ranks"
    done
}

test_goes_on_after_a_failure() {
    echo 'not a matrix' >"$work/bad.mtx"
    compare 1 --parts patterns,pingpong "$work/bad.mtx"
    expect_lines '^\| patterns \| 2 ranks: bad.mtx \| failed ' 'timed out: 1\.' \
        '^\| 2 ranks: stencil \| .sa2a. \| [0-9.]+ µs \| best MPI' \
        '^\| 8 B .* ≤ 1\.3 \| .*(met|missed)'
    grep -q '</svg>' "$results/patterns.svg" || fail "there is no bar chart"
    grep -q '<path' "$results/latency.svg" || fail "there is no line chart"
}

test_timeout() {
    compare 1 --parts pingpong --seconds 100 --timeout 0.7
    expect_lines '^\| pingpong \| latency \| timed out ' '^\| pingpong \| bandwidth \| timed out '
}

# The fastest method is wrong here, and the second fastest is no peer for one small chunk.
test_verdicts() {
    printf '%s\n' part,case,method,median_us,valid,ranks,chunks,bytes \
        shared,a,{sa2a,alltoallv}',10,true,2,1,64' shared,a,neighbor,1,false,2,1,64 \
        shared,a,probe,2,true,2,1,64 \
        shared,b,sa2a,7,true,2,64,9 shared,b,probe,10,true,2,64,9 \
        shared,c,sa2a,7,true,8,64,9 shared,c,probe,10,true,8,64,9 \
        shared,d,sa2a,7,true,8,64,9 shared,d,probe,10,true,8,64,9 shared,d,floor,6.5,true,8,64,9 \
        shared,e,sa2a,12,true,8,64,9 shared,e,probe,10,true,8,64,9 shared,e,floor,11,true,8,64,9 \
        >"$work/exchange.csv"
    judge
    expect_lines '^shared,a,.*,alltoallv,.*,1.0000,<=,0.9,missed$' \
        '^shared,b,.*,0.7000,<=,0.75,met$' '^shared,c,.*,0.65,missed$' \
        '^shared,d,.*,met by the floor$' '^shared,e,.*,missed$'
}

# In the second run of each case sa2a is faster, but MPI gains more.
test_the_worse_pml_counts() {
    printf '%s\n' part,case,pml,method,median_us,valid,ranks,chunks,bytes \
        hosts,{a\,ob1,b\,ucx},{sa2a\,10,probe\,10},true,2,1,64 \
        hosts,{a\,ucx,b\,ob1},{sa2a\,8,probe\,4},true,2,1,64 >"$work/exchange.csv"
    judge
    expect_lines '^hosts,a,ucx,.*,2.0000,<=,1,missed$' '^hosts,b,ob1,.*,2.0000,<=,1,missed$' \
        '^hosts,geometric mean of 2 cases,.*,2.0000,<=,,$'
    [[ $(wc -l <"$out") == 4 ]] || fail "a case has more than one ratio"
}

# The arithmetic mean of these ratios, 1, would miss the target. UCC's are no part of the mean.
test_mean_between_hosts() {
    printf '%s\n' part,case,method,median_us,valid,ranks,chunks,bytes \
        hosts,{a..e},{sa2a\,4,probe\,10,ucc\,1},true,2,1,64 \
        hosts,{f..j},{sa2a\,16,probe\,10},true,8,1,64 >"$work/exchange.csv"
    judge
    expect_lines '^hosts,a,.*,0.4000,<=,1,met$' '^hosts,j,.*,1.6000,<=,1,missed$' \
        '^hosts,geometric mean of 10 cases,.*,0.8000,<=,0.85,met$'
}

test_hosts() {
    need_hosts
    compare 0 --parts hosts
    expect_lines '^\| 2 hosts: 1 × 8 KiB \| .sa2a. \| [0-9.]+ µs \| best MPI .* ≤ 1 \|' \
        '^\| geometric mean of 5 cases ' '^\| 2 hosts: 2 × 4 MiB \| .sa2a. .* exchange alone '
}

# A case that sets UCX's variables for MPI must name sa2a's transport, and no other may name it.
test_ucx_is_only_for_mpi() {
    env -u SA2A_TRANSPORT "$scripts/bench" --list --build "$work" --cores 16 --pml ob1,ucx \
        >"$out" 2>"$err"
    expect_lines 'pml=ucx .*UCX_TLS=tcp,self .*/hosts 8 1 ' 'pml=ob1 .*/hosts 8 1 '
    ! grep -E 'pml=ob1 .*(UCX_|SA2A_TRANSPORT)' "$out" || fail "a case on ob1 sets the transport"
    ! grep pml=ucx "$out" | grep -v SA2A_TRANSPORT=tcp || fail "sa2a would take UCX"
}

"test_$3"
