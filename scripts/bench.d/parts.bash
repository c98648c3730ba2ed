# The cases of scripts/bench: one function for each part. ratios.awk tells cases apart by their
# part and by the fields of their rows. A part that times no MPI runs on the first PML alone.
# shellcheck shell=bash disable=SC2154,SC2034  # variables are shared with scripts/bench, run.bash

all_parts=(shared hosts stream sweep threads overlap patterns pingpong gpu)
workloads=('1 64 1 × 64 B' '10000 64 10000 × 64 B' '64 16K 64 × 16 KiB' '4 4M 4 × 4 MiB')

# Prints the ranks and the degree of each job that fits.
jobs_that_fit() {
    echo 2 1
    ((quick || cores < 8)) || echo 8 7
    ((quick || cores < 16)) || [[ $part == hosts ]] || echo 16 4
}

# exchange NAME RANKS OPTION...
exchange() {
    measure "$1" "$2" exchange --seconds "$seconds" "${@:3}"
}

# overlap NAME
overlap() {
    local unbound=1 chunks=$((quick ? 2 : 16))

    measure "$1: $chunks × 4 MiB" 2 overlap --chunks $chunks --bytes 4M --rounds $((quick ? 1 : 5))
}

# compare METHODS NOUN: each workload on each job of that many NOUN, in a process of its own so that
# it starts cold.
compare() {
    local ranks degree work chunks bytes label methods ucc=''

    [[ $(ldd "$bench" 2>/dev/null) != *libucc* ]] || ucc=,ucc
    while read -r ranks degree; do
        for work in "${workloads[@]}"; do
            read -r chunks bytes label <<<"$work"
            methods=$1,mpi$ucc
            # Ten thousand small chunks are packed by hand: a message for each is no contender.
            if ((chunks == 10000)); then
                methods=${methods/mpi-copy/alltoallv-copy,neighbor-copy,probe-copy,nbx-copy}
                methods=${methods/,mpi/,alltoallv,neighbor,probe,nbx}
            fi
            [[ $part != shared || $chunks != 1 ]] || methods+=,sa2a-discover
            exchange "$ranks $2: $label" "$ranks" --degree "$degree" --chunks "$chunks" \
                --bytes "$bytes" --method "$methods"
        done
    done < <(jobs_that_fit)
}

part_shared() {
    compare sa2a,sa2a-copy,sa2a-stream,floor,mpi-copy ranks
}

# Every rank sends to every other.
part_hosts() {
    local network=eth0 workloads=("${workloads[0]}" '1 8K 1 × 8 KiB' "${workloads[@]:1}") obstacle

    if ((!list)) && ! obstacle=$("$root/scripts/hosts" --check 2>&1); then
        skip_part "${obstacle//[,|$'\n']/}"
        return
    fi
    compare sa2a hosts
    overlap '2 hosts'
}

# Apart, because a process has one peak of resident memory.
part_stream() {
    local pmls=("${pmls[0]}") mib=$((quick ? 32 : 256)) method

    for method in sa2a sa2a-stream; do
        exchange "$method: $mib MiB in chunks of 16 KiB" 2 --chunks $((mib * 64)) --bytes 16K \
            --method $method
    done
}

# The sizes straddle what fits in a record (448 B), in UCX's segments, in one piece over TCP (77 KiB)
# and in one frame (240 KiB).
part_sweep() {
    local sizes=8,13,32,64,100,256,448,449,1000,2K,4K,4097,8K,8193,16K,32K,65535,64K,65537,77K,78K
    local small=1,3,10,30,100,300,1000,3000,10000,30000 large=1,2,4,8,16,32,64,128,256,512
    local brief=(--seconds "$(awk "BEGIN { print $seconds / 4 }")") network='' longest=,64M

    sizes+=,128K,239K,241K,512K,1000003,2M,4M,16M
    ((!quick)) || sizes=8,100,4097,64K,1M longest='' small=1,30,1000 large=1,8,64
    exchange sizes 2 "${brief[@]}" --chunks 1 --bytes $sizes$longest --method sa2a,mpi,floor
    exchange small-counts 2 "${brief[@]}" --chunks $small --bytes 64 --method sa2a,mpi,floor
    exchange large-counts 2 "${brief[@]}" --chunks $large --bytes 16K --method sa2a,mpi,floor
    network=lo
    exchange tcp-sizes 2 "${brief[@]}" --chunks 1 --bytes $sizes --method sa2a,mpi
}

# The receiver is a rank of its own only where a core is left for it.
part_threads() {
    local pmls=("${pmls[0]}") unbound=1 counts=2 most=2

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
    local ranks degree file common=(--method 'sa2a,mpi,floor')

    read -r ranks degree < <(jobs_that_fit | tail -1)
    ((degree < 4)) || degree=4
    exchange "$ranks ranks: stencil" "$ranks" "${common[@]}" --pattern stencil
    exchange "$ranks ranks: random" "$ranks" "${common[@]}" --pattern random --degree "$degree"
    exchange "$ranks ranks: incast" "$ranks" "${common[@]}" --pattern incast
    exchange "$ranks ranks: ring of skewed sizes" "$ranks" "${common[@]}" --degree "$degree" \
        --skew 1
    for file in "${matrices[@]}"; do
        exchange "$ranks ranks: ${file##*/}" "$ranks" "${common[@]}" --pattern "$file"
    done
}

part_pingpong() {
    local sizes=8,64,512,4K,32K,256K,2M,8M

    ((!quick)) || sizes=8,4K,256K
    measure latency 2 pingpong -s $sizes -D "$seconds"
    measure bandwidth 2 pingpong -s $sizes -D "$seconds" --bw
}

part_gpu() {
    local pmls=("${pmls[0]}")
    local sizes=4096,65536,1048576,16777216,268435456
    local perftest=${UCX_PERFTEST:-${prefix:+$prefix/bin/}ucx_perftest}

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
