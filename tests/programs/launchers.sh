#!/usr/bin/env bash
# Usage: launchers.sh TEST
#
# Tests of scripts/hosts and scripts/mpirun.
# shellcheck disable=SC2016  # each rank's own shell expands the commands in single quotes
set -euo pipefail
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/harness.sh"

hosts() {
    capture "$SCRIPTS/hosts" "$@"
}

# expect_lines LINE...: the job succeeded and printed exactly these, in any order.
expect_lines() {
    expect_status 0
    diff <(printf '%s\n' "$@" | sort) <(sort out) || die "wrong output"
}

test_hosts_usage() {
    local bad
    hosts --help
    expect_status 0
    expect_text out "Usage: scripts/hosts HOSTS RANKS-PER-HOST"
    hosts 2
    expect_failure 2 "needs HOSTS, RANKS-PER-HOST and a program"
    for bad in 0 -1 08 2x '' 10000 99999999999999999999; do
        hosts "$bad" 1 -- true
        expect_failure 2 "HOSTS is a number from 1 to 253, not '$bad'"
        hosts 2 "$bad" -- true
        expect_failure 2 "RANKS-PER-HOST is a number from 1 to 9999, not '$bad'"
    done
    hosts 254 1 -- true
    expect_failure 2 "from 1 to 253"
    hosts 2 1 true
    expect_failure 2 "needs -- and then a program"
    hosts 2 1 --
    expect_failure 2 "needs -- and then a program"
    hosts 2 1 -- ./absent
    expect_failure 2 "cannot run './absent'"
    for bad in fast 10 0gbit 10gb; do
        RATE=$bad hosts 2 1 -- true
        expect_failure 2 "RATE is a number above 0 and then kbit, mbit or gbit, not '$bad'"
    done
    CPUS_PER_RANK=0 hosts 2 1 -- true
    expect_failure 2 "CPUS_PER_RANK is a number"
    MPIRUN_TIMEOUT=soon hosts 2 1 -- true
    expect_failure 2 "MPIRUN_TIMEOUT is a number"
}

test_hosts_without_root() {
    local as_user=()
    # A copy, because the checkout may be in a folder that only root can enter.
    cp "$SCRIPTS"/{hosts,common.bash} .
    chmod -R a+rX .
    ((EUID != 0)) || as_user=(setpriv --reuid 65534)
    capture "${as_user[@]}" ./hosts 2 1 -- true
    expect_failure 77 "needs root"
}

test_hosts_without_tools() {
    need_hosts
    MPIRUN=absent hosts 2 1 -- true
    expect_failure 77 "needs Open MPI's absent"
    capture setpriv --bounding-set -sys_admin "$SCRIPTS/hosts" 2 1 -- true
    expect_failure 77 "cannot make network namespaces here"
    mkdir bin
    type -P bash dirname true | xargs ln -st bin
    PATH=$PWD/bin hosts 2 1 -- true
    expect_failure 77 "iproute2"
}

test_hosts_layout() {
    need_hosts
    hosts 2 2 -x FLAG=given -- sh -c \
        'echo $OMPI_COMM_WORLD_RANK $(hostname) $(hostname -i) $FLAG ${SA2A_TCP_INTERFACES-any} "$1"' \
        sh 'a  b'
    expect_lines {0,1}' host1 10.77.0.1 given any a  b' {2,3}' host2 10.77.0.2 given any a  b'
    RATE=500mbit hosts 1 1 -- tc qdisc show dev eth0
    expect_text out "rate 500Mbit"
}

test_hosts_binding() {
    need_hosts
    unset OMP_NUM_THREADS OMP_THREAD_LIMIT
    (($(lscpu -p=CORE | sort -u | grep -vc '#') >= 2 && $(nproc) == $(nproc --all))) ||
        skip platform "needs two cores, and no limit on which it may use"
    hosts 2 1 -- sh -c 'echo $(nproc) $(grep Cpus_allowed_list /proc/self/status)'
    [[ $(sort -u out | grep -c '^1 ') == 2 ]] || die "the ranks do not have a core each"
    CPUS_PER_RANK=2 hosts 2 1 -- nproc
    expect_lines 2 2
}

test_hosts_status() {
    need_hosts
    hosts 2 1 -- sh -c 'exit $((OMPI_COMM_WORLD_RANK * 3))'
    expect_status 3
    MPIRUN_TIMEOUT=1 hosts 2 1 -- sleep 100
    # A launcher that is slow to end is killed.
    ((status == 137)) || expect_status 124
}

# UCX must stay on loopback whoever uses it, and must not become sa2a's transport unasked.
test_mpirun_transport() {
    local show=(-n 1 sh -c 'echo $SA2A_TCP_INTERFACES ${SA2A_TRANSPORT-auto} ${UCX_NET_DEVICES-unset}')
    unset "${!SA2A_@}" "${!UCX_@}" OMPI_MCA_pml
    mpirun "${show[@]}"
    expect_lines 'lo auto unset'
    SA2A_TRANSPORT=ucx mpirun "${show[@]}"
    expect_lines 'lo ucx lo'
    UCX_TLS=all mpirun "${show[@]}"
    expect_lines 'lo auto lo'
    OMPI_MCA_pml=ucx mpirun "${show[@]}"
    expect_lines 'lo tcp lo'
}

run_test "$1"
