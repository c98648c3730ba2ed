#!/usr/bin/env bash
# Usage: device.sh [ucx]
#
# Runs the tests that need an RDMA device: on this machine's if it has one with an active port, and
# otherwise in one boot of a guest with Soft-RoCE. Exits with 77 if it can do neither. With `ucx`, it
# tests the UCX that LD_LIBRARY_PATH chooses, in place of the verbs transport.
#
#   VERBS, CONFORMANCE  the suites
#   CONTRACT            that suite, if it is to run
#   WORDCOUNT           the program, if it can be launched
#   BENCH               likewise
set -euo pipefail
# shellcheck source=tests/support/skip.bash
source "$(dirname "$0")/../support/skip.bash"

scripts=$(cd "$(dirname "$0")/../../scripts" && pwd)
failed=()

# Prints DEVICE:PORT for the first active port.
active_port() {
    local state
    state=$(grep -sl ACTIVE /sys/class/infiniband/*/ports/*/state | head -n 1)
    [[ $state =~ infiniband/([^/]+)/ports/([0-9]+) && -d /dev/infiniband ]] &&
        echo "${BASH_REMATCH[1]}:${BASH_REMATCH[2]}"
}

boot() {
    "$scripts/rxe-vm" --check || skip software "no RDMA device, and no guest can be booted"
    # The guest has a /tmp of its own, where the checkout and the build may both be.
    RXE_VM_KEEP=${scripts%/*} TEST_TIME_SCALE=${TEST_TIME_SCALE:-3} RXE_VM_TIMEOUT=${RXE_VM_TIMEOUT:-840} \
        exec "$scripts/rxe-vm" "$0" "$@"
}

# step NAME COMMAND...: a failure does not stop the later steps, since a boot is dear.
step() {
    local started=$SECONDS
    echo "== $1"
    "${@:2}" || failed+=("$1")
    echo "== $1: $((SECONDS - started)) s"
}

conclude() {
    ((${#failed[@]} == 0)) || { printf 'FAILED: %s\n' "${failed[@]}" && exit 1; }
}

# step_with NEED NAME COMMAND...: a step, unless NEED is empty.
step_with() {
    if [[ -n $1 ]]; then step "${@:2}"; else echo "== $2: skipped in this build"; fi
}

# suite PROGRAM [PATTERN]: a Criterion suite, which must not skip its way to success.
suite() {
    "$1" --jobs 1 --color=never --filter "${2:-*}" 2>&1 | tee "$work/output" &&
        grep -q "Synthesis: Tested: [1-9]" "$work/output"
}

# Three ranks must count as sort and uniq do.
count_words() {
    awk 'BEGIN { for (i = 1; i <= 60000; i++) print "w" i * i % 20011 }' >"$work/text"
    "$scripts/mpirun" -n 3 "$WORDCOUNT" --all "$work/text" \
        >"$work/counts" 2>"$work/summary" || { cat "$work/summary" && return 1; }
    grep "3 ranks on verbs, .* 0 bytes shared" "$work/summary" &&
        sort "$work/text" | uniq -c | awk '{ print $1 "\t" $2 }' | sort -s -k1,1nr |
        cmp - "$work/counts"
}

# The low threshold has UCX send by rendezvous even on so slow a device. 1.22 then registers the
# payloads, which fails for read-only ones from outside the pool unless sa2a has copied them. It
# starts with a required registration cache only if its memory hooks are on.
ucx_over_rc_verbs() {
    export SA2A_TRANSPORT=ucx UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=$port UCX_UD_VERBS_ETH_DGID_CHECK=n
    UCX_RNDV_THRESH=16k UCX_RCACHE_ENABLE=y step "conformance" \
        suite "$CONFORMANCE" '@(hosts/*_forwarded|endpoints/@(every_size_*|*_falling_asleep_*|a_killed_*))'
    step "zero copy" "$VERBS" --color=never --filter 'ucx/*'
}

# In the guest, opening a file of the host's is slow, and every test starts several processes. So
# this moves what they load into memory, and leaves out the drivers and plug-ins of absent hardware.
load_programs() {
    local suites=("$VERBS" "$CONFORMANCE" ${CONTRACT:+"$CONTRACT"})
    mkdir "$work"/{bin,lib,drivers,plugins}
    cp "${suites[@]}" "$work/bin"
    ldd "${suites[@]}" | awk '$3 ~ /^\// { print $3 }' | sort -u | xargs -d '\n' cp -t "$work/lib"
    cp /etc/libibverbs.d/rxe.driver "$work/drivers"
    mount -n --bind "$work/drivers" /etc/libibverbs.d
    export LD_LIBRARY_PATH=$work/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export HWLOC_PLUGINS_PATH=$work/plugins SA2A_SPIN_US=20
    VERBS=$work/bin/${VERBS##*/}
    CONFORMANCE=$work/bin/${CONFORMANCE##*/}
    CONTRACT=${CONTRACT:+$work/bin/${CONTRACT##*/}}
}

# Adds rxe1, and rxe2 whose port is down. Soft-RoCE has no place in the machine, so a copy of sysfs
# gives each device one.
stage_devices() {
    local i
    for i in 1 2; do
        ip link add "dummy$i" type dummy
        ip address add "198.51.100.$((i + 1))/32" dev "dummy$i"
        rdma link add "rxe$i" type rxe netdev "dummy$i"
    done
    ip link set dummy1 up
    mkdir -p "$work"/sys/class/infiniband/rxe{0,1,2}/device
    ln -s /sys/class/infiniband_verbs "$work/sys/class"
}

# choose_device NEAR FAR: the test runs on the first processor, which the dead device is near too.
choose_device() {
    local devices=$work/sys/class/infiniband
    echo 1 | tee "$devices/$1/device/local_cpus" >"$devices/rxe2/device/local_cpus"
    echo 2 >"$devices/$2/device/local_cpus"
    (taskset -pc 0 "$BASHPID" >/dev/null &&
        SYSFS_PATH=$work/sys TEST_NEAREST_DEVICE=$1 TEST_DOWN_DEVICE=rxe2 suite "$VERBS" 'staged/*')
}

if ! port=$(active_port); then
    [[ -z ${RXE_VM_GUEST:-} ]] || { echo "FAILED: the guest has no active port" && exit 1; }
    boot "$@"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LC_ALL=C SA2A_TRANSPORT=verbs SA2A_SHARE=0 TEST_WORLD=processes
export TEST_MAY_LACK= # there is a device now, so no test may say that there is none
echo "testing on $port${RXE_VM_GUEST:+, Soft-RoCE in a guest}"
[[ -z ${RXE_VM_GUEST:-} ]] || load_programs

if [[ ${1:-} == ucx ]]; then
    ucx_over_rc_verbs
    conclude
    exit
fi

step "chains, settings and the transport" suite "$VERBS" '!(staged/*|outage/*|ucx/*)'
SA2A_PROGRESS=thread step "conformance, with the thread" suite "$CONFORMANCE"
SA2A_PROGRESS=caller step "conformance, driven by the caller" suite "$CONFORMANCE" 'endpoints/*'
# The test that is left out makes a hundred plans, to look for a race in shared memory.
step_with "${CONTRACT:-}" "contract" suite "${CONTRACT:-}" '!(plans/*_may_go_at_once)'
SA2A_PROGRESS=caller step_with "${CONTRACT:-}" "completion, driven by the caller" \
    suite "${CONTRACT:-}" 'completion/*'
step_with "${WORDCOUNT:-}" "word count" count_words
for progress in thread caller; do
    SA2A_PROGRESS=$progress step_with "${BENCH:-}" "ping-pong, progress by the $progress" \
        "$(dirname "$0")/../bench/pingpong.sh" "${BENCH:-}" none unshared
done
if [[ -n ${RXE_VM_GUEST:-} ]]; then
    stage_devices
    step "choosing rxe0" choose_device rxe0 rxe1
    step "choosing rxe1" choose_device rxe1 rxe0
    SA2A_VERBS_DEVICE=rxe1 TEST_LINK_DOWN="ip link set dummy1 down" \
        step "a port that goes down" suite "$VERBS" 'outage/*'
fi

conclude
