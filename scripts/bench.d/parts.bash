# The cases of scripts/bench: one function for each part. report.py finds rows by their part and the
# name of their case. A launch takes a second or so, and so each runs many workloads.
# shellcheck shell=bash disable=SC2154,SC2034  # variables are shared with scripts/bench, run.bash

default_parts=(shared hosts plans items tables spill stream sweep threads overlap patterns pingpong gpu)
all_parts=("${default_parts[@]}" tcp)
# For many tiny chunks, a message for each is no contender, and sizes are never known beforehand.
packing=alltoallv,neighbor,probe,nbx

# Prints the ranks and the degree of each job that fits.
jobs_that_fit() {
    echo 2 1
    ((quick || cores < 8)) || echo 8 7
    ((quick || cores < 16)) || [[ -n ${network:-} ]] || echo 16 4
}

# exchange NAME RANKS OPTION...
exchange() {
    measure "$1" "$2" exchange --seconds "$seconds" "${@:3}"
}

# brief NAME RANKS OPTION...: for rounds so short that a part of the time holds many.
brief() {
    local seconds=$brief_seconds

    exchange "$@"
}

# Prints ,ucc if sa2a-bench was built with it.
and_ucc() {
    [[ $(ldd "$bench" 2>/dev/null) != *libucc* ]] || echo ,ucc
}

has_hosts() {
    local obstacle

    ((list)) || obstacle=$("$root/scripts/hosts" --check 2>&1) || {
        skip_part "${obstacle//[,|$'\n']/}"
        return 1
    }
}

# overlap NAME
overlap() {
    local unbound=1 chunks=$((quick ? 2 : 16))

    measure "$1: $chunks × 4 MiB" 2 overlap --chunks $chunks --bytes 4M --rounds $((quick ? 1 : 11))
}

part_shared() {
    local ranks degree sizes=8,64,256,512,1K,2K,4K,8K counts=20,100,1000,10000,30000 ours

    ours=sa2a,sa2a-copy,sa2a-stream,floor$(and_ucc)
    ((!quick)) || sizes=64,8K counts=20,10000
    while read -r ranks degree; do
        brief sizes "$ranks" --degree "$degree" --chunks 1 --bytes $sizes \
            --method "$ours,sa2a-discover,$packing,perchunk,mpi-copy"
        brief counts "$ranks" --degree "$degree" --chunks $counts --bytes 8,64 \
            --method "$ours,$packing,${packing//,/-copy,}-copy"
        exchange bulk "$ranks" --degree "$degree" --chunks 64,4 --bytes 16K,4M --paired \
            --method "$ours,$packing,perchunk,probe-copy,perchunk-copy"
    done < <(jobs_that_fit)
}

# Every rank sends to every other. These rounds are long, and their times vary most.
over_tcp() {
    local ranks degree seconds=$long_seconds

    while read -r ranks degree; do
        exchange tiny "$ranks" --degree "$degree" --chunks 1,1,10000 --bytes 64,8K,64 --paired \
            --method "sa2a,$packing$(and_ucc)"
        exchange bulk "$ranks" --degree "$degree" --chunks 64,4 --bytes 16K,4M --paired \
            --method "sa2a,$packing,perchunk$(and_ucc)"
    done < <(jobs_that_fit)
}

part_hosts() {
    local network=eth0

    has_hosts || return 0
    over_tcp
    overlap '2 hosts'
}

part_tcp() {
    local network=lo

    over_tcp
}

part_plans() {
    local ranks degree network='' per_host methods=sa2a-plan,persistent,$packing

    while read -r ranks degree; do
        brief 'one host' "$ranks" --degree "$degree" --chunks 1 --bytes 64,512,2K,8K \
            --method $methods
    done < <(jobs_that_fit)
    ((!quick && cores >= 16)) && has_hosts || return 0
    network=eth0
    for per_host in 4 8; do
        exchange "$((16 / per_host)) hosts of $per_host" 16 --degree 15 --chunks 1 \
            --bytes 64,2K,16K,256K --method $methods
    done
}

# Prints the ranks of the smallest job and of the largest.
smallest_and_largest() {
    jobs_that_fit | sed -n 's/ .*//; 1{p;d}; $p'
}

part_items() {
    local ranks kernel

    for ranks in $(smallest_and_largest); do
        for kernel in histogram gather; do
            measure $kernel "$ranks" items --kernel $kernel --rounds $((quick ? 1 : ranks == 2 ? 61 : 21)) \
                --items $((quick ? 10000 : 1000000))
        done
    done
}

part_tables() {
    local ranks work=(--rows $((quick ? 20000 : 1500000)) --rounds $((quick ? 1 : 3)))

    for ranks in $(smallest_and_largest); do
        no_mpi=1 measure lineitem "$ranks" shuffle "${work[@]}"
    done
    if ((!list)) && ! "$python" -c 'import mpi4py, pyarrow' 2>/dev/null; then
        skip_part "$python has no pyarrow and mpi4py to compare with"
        return
    fi
    local program=("$python" -m mpi4py "$root/bench/shuffle/pyarrow_mpi.py")
    for ranks in $(smallest_and_largest); do
        measure lineitem "$ranks" pyarrow "${work[@]}"
    done
}

part_spill() {
    local no_mpi=1 work=(--dir "$output" --cold --budget 32M) flag with

    ((!quick)) || work+=(--budget 4M --times 4 --rounds 1)
    for flag in '' --write-behind; do
        with=${flag:+; write-behind}
        measure "64 partitions; chunks of 64 KiB$with" 2 spill "${work[@]}" $flag
        measure "the same with nine tenths in one$with" 2 spill "${work[@]}" $flag --skew
        measure "100000 partitions; chunks of 1 KiB$with" 2 spill "${work[@]}" $flag \
            --partitions 100000 --chunk 1K
    done
}

# Apart, because a process has one peak of resident memory.
part_stream() {
    local no_mpi=1 mib=$((quick ? 32 : 256)) method

    for method in sa2a sa2a-stream; do
        exchange $method 2 --chunks $((mib * 64)) --bytes 16K \
            --method $method
    done
}

# The sizes straddle what fits in a record (448 B), in UCX's segments, in one piece over TCP (77 KiB)
# and in one frame (240 KiB).
part_sweep() {
    local sizes=8,13,32,64,100,256,448,449,1000,2K,4K,4097,8K,8193,16K,32K,65535,64K,65537,77K,78K
    local small=1,3,10,30,100,300,1000,3000,10000,30000 large=1,2,4,8,16,32,64,128,256,512
    local network='' longest=,64M methods=sa2a,$packing,perchunk

    sizes+=,128K,239K,241K,512K,1000003,2M,4M,16M
    ((!quick)) || sizes=8,100,4097,64K,1M longest='' small=1,30,1000 large=1,8,64
    brief sizes 2 --chunks 1 --bytes $sizes$longest --method $methods
    brief small-counts 2 --chunks $small --bytes 64 --method sa2a,$packing
    brief large-counts 2 --chunks $large --bytes 16K --method $methods
    network=lo
    brief tcp-sizes 2 --chunks 1 --bytes $sizes --method $methods
}

# The receiver is a rank of its own only where a core is left for it.
part_threads() {
    local no_mpi=1 unbound=1 counts=2 most=2

    while ((most < 8 && most * 2 <= cores)); do
        counts+=,$((most *= 2))
    done
    measure "up to $most threads" $((cores > most ? 2 : 1)) threads --threads $counts \
        --chunks $((quick ? 50000 : 1000000))
}

part_overlap() {
    local network=lo

    overlap '1 host'
}

part_patterns() {
    local ranks degree file common=(--method "sa2a,$packing,perchunk")

    read -r ranks degree < <(jobs_that_fit | tail -1)
    ((degree < 4)) || degree=4
    exchange stencil "$ranks" "${common[@]}" --pattern stencil
    exchange random "$ranks" "${common[@]}" --pattern random --degree "$degree"
    exchange incast "$ranks" "${common[@]}" --pattern incast
    exchange 'ring of skewed sizes' "$ranks" "${common[@]}" --degree "$degree" --skew 1
    for file in "${matrices[@]}"; do
        brief "${file##*/}" "$ranks" --method sa2a,sa2a-plan,mpi --pattern "$file"
    done
}

part_pingpong() {
    local sizes=8,64,512,4K,32K,256K,2M,8M

    ((!quick)) || sizes=8,4K,256K
    measure latency 2 pingpong -s $sizes -D "$seconds"
    measure bandwidth 2 pingpong -s $sizes -D "$seconds" --bw
}

part_gpu() {
    local no_mpi=1
    local sizes=4096,65536,1048576,16777216,268435456

    ((!quick)) || sizes=4096,16777216
    local common=(pingpong --buffers cuda -s "$sizes" -D "$seconds")
    if ! nvidia-smi -L >/dev/null 2>&1; then
        skip_part "there is no GPU"
        return
    fi
    measure gpu-latency 2 "${common[@]}" --no-validate
    measure gpu-rate 2 "${common[@]}" --no-validate --bw --method sa2a-copy,device-copy
    measure gpu-rounds 2 "${common[@]}"
    if command -v "$perftest" >/dev/null; then
        table=ucx "$on_case" ucx_perftest "$helpers/tag-latency" "$perftest" cuda $sizes \
            "$time_limit"
    else
        skip_part "there is no $perftest to compare with"
    fi
}
