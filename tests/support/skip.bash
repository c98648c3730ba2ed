# shellcheck shell=bash
# The one way to skip a test from a script. skip.h is the same for C, and explains TEST_MAY_LACK.

SCRIPTS=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../scripts")

# report_lack WHAT WHY: WHAT is gpu, rdma, root, platform, software or data. Exits with 1 unless the
# machine may lack it.
report_lack() {
    if [[ " ${TEST_MAY_LACK-$1} " != *" $1 "* ]]; then
        echo "FAILED: TEST_MAY_LACK does not list $1: $2" >&2
        exit 1
    fi
    echo "skipped for lack of $1: $2" >&2
}

# skip WHAT WHY: WHAT is as above, or `inapplicable` for a test with no meaning in this build or run.
skip() {
    if [[ $1 == inapplicable ]]; then echo "skipped: $2" >&2; else report_lack "$@"; fi
    exit 77
}

# Skips the test where scripts/hosts cannot make its hosts.
need_hosts() {
    local obstacle
    obstacle=$("$SCRIPTS/hosts" --check 2>&1) || skip root "$obstacle"
}
