#!/usr/bin/env bash
# Usage: slurm.sh TEST
#
# Runs the word count on a Slurm cluster of two nodes. The cluster has namespaces of its own, with
# only a loopback interface, and ends with the test.
#
#   INFO  sa2a-info
# shellcheck disable=SC2016  # each task's own shell expands the commands in single quotes
set -euo pipefail
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/harness.sh"
PATH=$PATH:/usr/sbin

if (($$ != 1)); then
    need_launcher
    type slurmctld slurmd srun >/dev/null 2>&1 ||
        skip software "needs Debian's slurmctld, slurmd and slurm-client"
    isolate=(unshare --net --uts --ipc --pid --mount-proc --kill-child)
    "${isolate[@]}" true || skip root "cannot make namespaces"
    # The daemons write to the folder until their namespace ends, so it is removed from outside.
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    "${isolate[@]}" --wd "$scratch" "$(realpath "$0")" "$@"
    exit
fi

start_cluster() {
    local node
    hostname localhost
    ip link set lo up
    # Slurm resolves no IPv4 name on a host whose only address is 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    unset "${!SLURM_@}" "${!PMIX_@}"
    export SLURM_CONF=$PWD/slurm.conf
    mkdir state
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation=$PWD/state
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdSpoolDir=$PWD/%n
SlurmdPidFile=$PWD/%n.pid
TmpFS=$PWD/%n
NodeName=node[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
    slurmctld -D >slurmctld.log 2>&1 &
    for node in node1 node2; do
        mkdir "$node"
        slurmd -D -N "$node" >"$node.log" 2>&1 &
    done
    for _ in {1..300}; do
        [[ $(sinfo --noheader --format '%D %T' 2>/dev/null) != '2 idle' ]] || return 0
        sleep 0.2
    done
    die "the cluster did not start: $(tail -n 5 ./*.log)"
}

# on_both_nodes SRUN-ARGUMENT...
on_both_nodes() {
    capture timeout "$TIMEOUT_S" srun --nodes 2 "$@"
}

test_wordcount() {
    local share
    start_cluster
    { seq 5000 && seq 4000 5000; } >text
    sort text | uniq -c | awk '{ print $1 "\t" $2 }' | sort -s -k1,1nr >want
    for share in 1 0; do
        SA2A_SHARE=$share on_both_nodes --ntasks 4 --mpi=pmix "$PROGRAM" --all text
        expect_status 0
        cmp want out || die "wrong counts"
        expect_text err "4 ranks on tcp"
    done

    on_both_nodes --ntasks 2 --mpi=none "$PROGRAM" text
    expect_status 1
    expect_text err "srun --mpi=pmix"
}

test_self_test() {
    start_cluster
    on_both_nodes --ntasks 2 --mpi=pmix "$INFO" --self-test --gpu 99999
    expect_status 0
    expect_text out "on 2 ranks"
    mkdir folder
    on_both_nodes --ntasks 2 --mpi=none "$INFO" --self-test --gpu 99999 --meet folder
    expect_status 0
    expect_text out "on 2 ranks"
}

# The second node's task neither joins nor ends, until Slurm kills it for the first one's failure.
# Slurm may then drop what the first has printed, so that goes to a file.
test_launch_timeout() {
    start_cluster
    SA2A_LAUNCH_TIMEOUT_MS=500 on_both_nodes --ntasks 2 --mpi=pmix --kill-on-bad-exit \
        sh -c '[ "$SLURM_PROCID" = 0 ] || exec sleep 1000; exec "$0" /dev/null 2>said' "$PROGRAM"
    ((status != 0 && status != 124)) || die "exit status $status"
    expect_text said "within 500 ms (SA2A_LAUNCH_TIMEOUT_MS)"
}

"test_$1"
