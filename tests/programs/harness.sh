# shellcheck shell=bash
# Shared by the programs' tests. A test is a function named test_*, run in a folder of its own.
#
#   PROGRAM   the program under test
#   LAUNCHER  scripts/mpirun, or empty where programs cannot be launched
#   HAS_UCX   1 if the library was built with UCX

# shellcheck source=tests/support/skip.bash
source "$(dirname "${BASH_SOURCE[0]}")/../support/skip.bash"

readonly TIMEOUT_S=120
export LC_ALL=C SA2A_TCP_INTERFACES=lo MPIRUN_TIMEOUT=$TIMEOUT_S
# The tests expect TCP, which is the default except on a machine with an RDMA device.
! compgen -G '/sys/class/infiniband/*' >/dev/null || export SA2A_TRANSPORT=${SA2A_TRANSPORT:-tcp}
LSAN_OPTIONS=suppressions=$(realpath "$(dirname "$0")")/leaks.supp:print_suppressions=0
export LSAN_OPTIONS

die() {
    printf 'FAILED: %s\n  after: %s\n' "$1" "${last_command:-}" >&2
    [[ ! -f err ]] || head -n 20 err >&2
    exit 1
}

# capture COMMAND...: leaves the files `out` (or $OUTPUT) and `err`, and `status`.
capture() {
    last_command=$*
    status=0
    "$@" >"${OUTPUT:-out}" 2>err || status=$?
}

# run ARGUMENT...: the program as one process.
run() {
    capture timeout "$TIMEOUT_S" "$PROGRAM" "$@"
}

# Skips the test in a build whose ranks cannot be processes.
need_launcher() {
    [[ -n ${LAUNCHER:-} ]] || skip software "needs PMIx and Open MPI"
}

# mpirun ARGUMENT...: any job, under the launcher.
mpirun() {
    need_launcher
    capture "$LAUNCHER" "$@"
}

# launch N ARGUMENT...: the program as N processes.
launch() {
    mpirun -n "$1" "$PROGRAM" "${@:2}"
}

# on_every_path COMMAND...: with sharing and over TCP, in both progress modes, and then through
# UCX's shared memory. The command finds the transport's name in `transport`.
on_every_path() {
    local progress transport=tcp
    for progress in thread caller; do
        SA2A_PROGRESS=$progress SA2A_SHARE=1 "$@"
        SA2A_PROGRESS=$progress SA2A_SHARE=0 "$@"
    done
    ((HAS_UCX)) || return 0
    transport=ucx
    SA2A_TRANSPORT=$transport SA2A_SHARE=0 UCX_TLS=all "$@"
}

expect_status() {
    ((status == $1)) || die "exit status $status, not $1"
}

# expect_text FILE TEXT
expect_text() {
    grep -qF -- "$2" "$1" || die "no '$2' in $1: $(head -n 10 "$1")"
}

# expect_failure STATUS TEXT: no result, and exactly one line, which has TEXT.
expect_failure() {
    expect_status "$1"
    expect_text err "$2"
    [[ $(wc -l <err) -eq 1 ]] || die "not exactly one line on stderr"
    [[ ! -s ${OUTPUT:-out} ]] || die "output despite the failure"
}

# expect_common_usage FILE: the options and the output checks that all the examples have.
expect_common_usage() {
    local ranks
    run --help
    expect_status 0
    expect_text out "Usage: ${PROGRAM##*/} [--ranks N]"
    for ranks in 0 -1 2x '' 1025 99999999999999999999; do
        run --ranks "$ranks" "$1"
        expect_failure 2 "--ranks takes a whole number from 1 to 1024, not '$ranks'"
    done
    run "$1" --ranks
    expect_failure 2 "--ranks needs a value"
    run --bogus "$1"
    expect_failure 2 "unknown option '--bogus'"
    run -x "$1"
    expect_failure 2 "unknown option '-x'"
    OUTPUT=/dev/full run --ranks 2 "$1"
    expect_failure 1 "cannot write to standard output: No space left on device"
    SA2A_PROGRESS=sideways run --ranks 2 "$1"
    expect_failure 1 SA2A_PROGRESS
    SA2A_SHAER=0 run --ranks 2 "$1"
    expect_status 0
    grep -q 'warning: .*SA2A_SHAER' err || die "no warning of the misspelt variable"
}

# run_test NAME
run_test() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    "test_$1"
}
