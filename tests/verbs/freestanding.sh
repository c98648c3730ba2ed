#!/usr/bin/env bash
# Usage: freestanding.sh SOURCE-FOLDER
#
# Compiles the link core for a bare RV64IMAC, and checks that it has small frames, no state of its
# own, and no need but its port. A call to memcpy or to floating-point support would show as one.
set -euo pipefail

target=(--target=riscv64-unknown-elf -march=rv64imac -mabi=lp64)
if ! clang "${target[@]}" -c -x c -o /dev/null /dev/null 2>/dev/null; then
    echo "skipped: needs a clang that knows RISC-V"
    exit 77
fi

object=$(mktemp)
trap 'rm -f "$object"' EXIT
clang "${target[@]}" -ffreestanding -nostdlibinc -std=c11 -O2 -Wall -Wextra -Wvla -Walloca \
    -Wframe-larger-than=512 -Werror -I "$1" -c "$1/comm/verbs/core/core.c" -o "$object"

symbols=$(nm "$object")
grep -q ' T sa2a_core_step$' <<<"$symbols"
if grep -E ' [UBbDdSsGg] ' <<<"$symbols" | grep -v ' U sa2a_core_port_'; then
    echo "FAILED: the core must not need or keep those"
    exit 1
fi
