#!/usr/bin/env bash
# Tests of scripts/bench.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

results=$work/results
export PYTHON=${TEST_PYTHON:-python3}

# compare STATUS ARGUMENT...: the script must exit with STATUS. Its report is then in `out`.
compare() {
    local status=0

    (($(nproc) >= 2)) || skip platform "needs two cores"
    command -v "$PYTHON" >/dev/null || skip software "needs $PYTHON"
    "$scripts/bench" --build "${bench%/bin/*}" --output "$results" --quick --cores 2 "${@:2}" \
        >"$out" 2>"$err" || status=$?
    [[ $status == "$1" ]] || fail "exit status $status, not $1"
    [[ ! -f $results/report.md ]] || cp "$results/report.md" "$out"
}

# report ROW...: reports on these rows of exchange.csv.
report() {
    mkdir -p "$results"
    echo part,case,status,seconds,log >"$results/cases.csv"
    printf '%s\n' part,case,mpi,ranks,chunks,bytes,method,median_us,valid "$@" |
        sed '1s/$/,first_round_us/; 2,$s/$/,1/' >"$results/exchange.csv"
    compare 0 --report-only
}

test_usage() {
    compare 2 --parts shared,fast
    compare 2 --seconds 0
    compare 2 "$work/absent.mtx"
    compare 2 --output
    compare 2 --pml cm
    compare 2 --report-only
    compare 2 --prefix "$work"
    compare 2 --cores $(($(nproc) + 1))
}

test_no_more_ranks_than_cores() {
    local cores most

    for cores in 2:2 7:2 15:8 16:16; do
        "$scripts/bench" --list --cores "${cores%:*}" >"$out" 2>"$err"
        most=$(sed -nE 's/.*mpirun -n ([0-9]+) .*/\1 1/p; s/.*\/hosts ([0-9]+ [0-9]+) .*/\1/p' "$out" |
            awk '{ print $1 * $2 }' | sort -n | tail -1)
        [[ $most == "${cores#*:}" ]] || fail "the largest job on ${cores%:*} cores has $most ranks"
    done
}

test_goes_on_after_a_failure() {
    echo 'not a matrix' >"$work/bad.mtx"
    compare 1 --parts patterns,pingpong "$work/bad.mtx"
    expect_lines '^\| patterns \| bad.mtx \| failed ' '^\| stencil \| [*0-9.]+ \([0-9.]+ .s\) \|$' \
        '^\| 8 B \|.*\(.*\|.*\('
}

test_timeout() {
    compare 1 --parts pingpong --seconds 100 --timeout 0.7
    expect_lines '^\| pingpong \| latency \| timed out ' '^\| pingpong \| bandwidth \| timed out '
}

# The fastest method has wrong data, and persistent requests are a peer only for a plan.
test_peers() {
    report {shared\,sizes,plans\,one\ host},ob1,2,1,64,{neighbor\,1\,false,persistent\,2\,true} \
        {shared\,sizes,plans\,one\ host},ob1,2,1,64,{probe\,4,nbx\,8,probe-copy\,10},true \
        shared,sizes,ob1,2,1,64,{sa2a\,5,sa2a-copy\,6,floor\,2},true \
        plans,one\ host,ob1,2,1,64,sa2a-plan,1,true
    expect_lines '^\| 1 × 64 B \| \*\*1.25\*\* \(5 µs\) \| 0.60 \(6 µs\) \|$' \
        '^\| 1 × 64 B \| 2.50 \(5 µs\) \|$' '^\| 64 B \| 0.50 \(1 µs\) \|$'
}

# The arithmetic mean of these ratios would be 1.
test_the_fastest_mpi_counts() {
    report hosts,a,{ob1\,2,ucx\,8},1,64,{sa2a\,10,probe\,20},true \
        hosts,a,ucx,2,1,64,{sa2a\,4,probe\,10},true hosts,a,ob1,8,1,64,{sa2a\,8,probe\,5},true
    expect_lines '^\| 1 × 64 B \| 0.40 \(4 µs\) \| \*\*1.60\*\* \(8 µs\) \|$' 'mean is 0\.80\.$'
    grep -q '^Between hosts,.*,2 ranks,.*,probe,ucx$' "$results/ratios.csv" || fail "no peer is named"
}

test_charts() {
    "$PYTHON" -c 'import matplotlib' 2>/dev/null || skip software "$PYTHON lacks matplotlib"
    report shared,sizes,ob1,2,1,{64,512},{sa2a\,3,probe\,4},true \
        plans,one\ host,ob1,2,1,64,{sa2a-plan\,1,persistent\,4},true
    expect_lines '\(headline.svg\)$' '\(sizes.svg\)$' '\(plans.svg\)$'
    grep -q '>0.25<' "$results/plans.svg" || fail "the bar lacks its ratio"
    grep -q '>0.75<' "$results/headline.svg" || fail "the headline lacks its ratio"
    grep -q '>2 ranks<' "$results/sizes.svg" || fail "the line has no label"
}

test_hosts() {
    need_hosts
    compare 0 --parts hosts
    expect_lines '^## Between hosts' '^\| 1 × 8 KiB \| [*0-9.]+ \(' '^\| .sa2a. \| -?[0-9.]+ \('
}

test_measures_with_no_python_and_no_inherited_setting() {
    (($(nproc) >= 2)) || skip platform "needs two cores"
    OMPI_MCA_osc=absent PMIX_MCA_gds=absent UCX_TLS=absent PYTHON=false "$scripts/bench" --quick \
        --build "${bench%/bin/*}" --output "$results" --no-report --parts items,tables,spill \
        >"$out" 2>"$err" || fail "measuring failed"
    [[ ! -e $results/report.md ]] || fail "there is a report"
    compare 0 --report-only
    expect_lines 'ignored: .*OMPI_MCA_osc=absent .*PMIX_MCA_gds=absent .*UCX_TLS=absent' \
        '^\| histogram \| [*0-9.]+ \(' '^\| 4096 partitions \| [0-9.]+ \(' '^## Spilling' \
        '^\| tables \| /.*/false has no pyarrow'
}

test_single_copy_is_timed_on_and_off() {
    "$scripts/bench" --list --cores 16 --pml ob1 --parts shared,plans,items >"$out" 2>"$err"
    (($(grep -c single_copy_mechanism=none "$out") * 2 == $(grep -c ^env "$out"))) ||
        fail "the single copy is not off in half of the launches"
    expect_lines '/hosts 4 4 -x [A-Za-z_]*single_copy_mechanism=none'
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
