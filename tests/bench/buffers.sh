#!/usr/bin/env bash
# Tests of --buffers pinned and cuda, and of sa2a-bench device.
# shellcheck source=tests/bench/common.bash
source "$(dirname "$0")/common.bash"

skip_without_gpu() {
    if [[ $BENCH_HAS_CUDA != 1 ]] || ! nvidia-smi -L >/dev/null 2>&1; then
        skip gpu "needs a GPU, and a build with nvcc"
    fi
}

# in_memory KIND
in_memory() {
    local sizes=0,13,3M

    skip_without_gpu
    passes 2 exchange --buffers "$1" --chunks 9 --bytes $sizes --rounds 3 --warmup 1
    passes 2 pingpong --buffers "$1" -s $sizes -n 20 --method sa2a,sa2a-copy,sa2a-loopback
    passes 2 pingpong --buffers "$1" -s $sizes -n 20 --bw
    expect_all buffers "$1"
}

test_no_gpu() {
    local status=$((BENCH_HAS_CUDA == 1 ? 1 : 2))

    export CUDA_VISIBLE_DEVICES=
    launch $status 2 pingpong --buffers cuda
    expect_one_line '--buffers cuda needs'
    launch $status 2 exchange --buffers cuda
    expect_one_line '--buffers cuda needs'
    launch 1 2 exchange --buffers pinned
    expect_one_line '(CUDA|cuda|GPU)'
    refused 'probe cannot run' 2 exchange --buffers cuda --method probe
}

test_bad_device_work() {
    refused 'is not KIND:CHUNKSxBYTES' 1 device --work exchange:1x8,64
    refused 'is not exchange, shuffle or spill' 1 device --work gather:1x8
    refused 'has no method' 1 device --methods sa2a,nccl
}

test_gpu_device_work() {
    local brief=(--methods sa2a --batches 1 --seconds 0.001)

    skip_without_gpu
    passes 3 device --work exchange:9x13,shuffle:3x4099,spill:4x4099 "${brief[@]}" \
        --methods sa2a,sa2a-runs,sa2a-sync,sa2a-copy,floor
    with_fault device-slot 2 device --work exchange:9x13 "${brief[@]}"
    expect_all valid false
}

test_gpu_pinned() {
    in_memory pinned
}

test_gpu_device() {
    in_memory cuda
    expect_lines '"method":"device-copy"'
}

test_gpu_check_can_fail() {
    skip_without_gpu
    with_fault device-byte 2 pingpong --buffers cuda -s 4099 -n 20
    expect_all valid false
    expect_one_line 'wrong bytes on the GPU'
    with_fault device-byte 2 exchange --buffers cuda --chunks 9 --bytes 4099 --rounds 3
    expect_all valid false
    expect_one_line 'on the GPU has the wrong bytes'
}

"test_$3"
