# What the benchmark's tests share. A script that sources this takes the arguments
# SA2A-BENCH SA2A-BENCH-FAULTY CASE, and runs test_CASE. CMake makes a test of each such function.
# shellcheck shell=bash
set -euo pipefail
# shellcheck source=tests/support/skip.bash
source "$(dirname "${BASH_SOURCE[0]}")/../support/skip.bash"

bench=$1
faulty=$2
scripts=$(cd "$(dirname "$0")/../../scripts" && pwd)
mpirun=$scripts/mpirun
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/out
err=$work/err

export MPIRUN_TIMEOUT=120 SA2A_TCP_INTERFACES=lo
# The tests expect TCP, which is the default except on a machine with an RDMA device.
! compgen -G '/sys/class/infiniband/*' >/dev/null || export SA2A_TRANSPORT=${SA2A_TRANSPORT:-tcp}
# After a bad exit status, mpirun would otherwise pause for seconds between its signals.
export OMPI_MCA_odls_base_sigkill_timeout=0
# MPI does not free all that it allocates.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0

fail() {
    printf 'FAILED: %s\n--- stdout\n%s\n--- stderr\n%s\n' "$*" "$(cat "$out")" "$(cat "$err")"
    exit 1
}

# launch STATUS RANKS ARGUMENT...: the benchmark must exit with STATUS.
launch() {
    local want=$1 ranks=$2 status=0
    shift 2
    echo "-n $ranks $*"
    "$mpirun" -n "$ranks" "$bench" "$@" >"$out" 2>"$err" </dev/null || status=$?
    [[ $status == "$want" ]] || fail "exit status $status, not $want"
}

# Prints one field of every JSON line, without quotes.
field() {
    sed -nE "s/.*[{,]\"$1\":(\"([^\"]*)\"|([^,}]*)).*/\2\3/p" "$out"
}

# expect FIELD VALUES: the values of all the lines, joined by spaces.
expect() {
    [[ $(field "$1" | paste -sd ' ') == "$2" ]] || fail "$1 is not '$2'"
}

# expect_all FIELD VALUE: every line has that value, and there is a line.
expect_all() {
    [[ $(field "$1" | sort -u) == "$2" ]] || fail "$1 is not always '$2'"
}

# The launcher sometimes adds a warning of its own, as it starts a host's daemon or ends a job.
expect_one_line() {
    [[ $(grep -vcE '^\[warn\] Epoll|plm:[rs]sh: Warning: setpgid' "$err") == 1 ]] ||
        fail "stderr is not one line"
    grep -qE -- "^sa2a-bench: .*$1" "$err" || fail "stderr does not say '$1'"
}

# refused MESSAGE RANKS ARGUMENT...
refused() {
    launch 2 "${@:2}"
    expect_one_line "$1"
    [[ ! -s $out ]] || fail "stdout is not empty"
}

# passes RANKS COMMAND OPTION...: a run that must pass its checks in silence.
passes() {
    launch 0 "$1" "$2" --format json "${@:3}"
    expect_all valid true
    [[ ! -s $err ]] || fail "stderr is not empty"
}

# with_fault FAULT RANKS COMMAND OPTION...: a run that must fail; see faults.c.
with_fault() {
    BENCH_FAULT=$1 bench=$faulty launch 1 "$2" "$3" --format json "${@:4}"
}

# expect_lines PATTERN...: each matches some line of stdout.
expect_lines() {
    local line

    for line in "$@"; do
        grep -qE -- "$line" "$out" || fail "no line matches '$line'"
    done
}

# holds CONDITION FIELD...: on every line, with the fields as awk's $1, $2 ...
holds() {
    local name columns=()

    for name in "${@:2}"; do
        field "$name" >"$work/$name"
        columns+=("$work/$name")
    done
    paste "${columns[@]}" | awk "
        function near(a, b) { return a - b < 0.002 + b / 100 && b - a < 0.002 + b / 100 }
        NF == ${#columns[@]} && ($1) { n++ }
        END { exit !(n > 0 && n == NR) }" || fail "not always true of ${*:2}: $1"
}
