#!/usr/bin/env bash
# Usage: riscv.sh DOUBLE-HEADER-FOLDER
#
# Builds all that runs on the DPA for a bare RV64IMAC, and runs the verbs core's tests on an emulated
# one. That shows the instruction set, the dependencies and the logic, and nothing about a DPA.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/support/skip.bash
source "$root/tests/support/skip.bash"
cc=(clang --target=riscv64-unknown-elf -march=rv64imac -mabi=lp64 -mcmodel=medany -mno-relax)
if ! "${cc[@]}" -c -x c -o /dev/null /dev/null 2>/dev/null || ! command -v ld.lld >/dev/null ||
    ! command -v qemu-riscv64 >/dev/null; then
    skip software "needs a clang that knows RISC-V, ld.lld and qemu-riscv64"
fi
flags=(-ffreestanding -nostdlibinc -std=c11 -O2 -I "$root/src" -I "$root/tests" -I "$1")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/tests"
cd "$work"

# No function recurses, so the frames together bound the stack.
"${cc[@]}" "${flags[@]}" -Wall -Wextra -Wvla -Walloca -Wframe-larger-than=512 -Werror \
    -fstack-usage -c "$root"/src/comm/verbs/{core/core,dpa/device}.c
awk '{ sum += $2 } END { print "stack: at most " sum " bytes"; exit sum == 0 || sum > 2048 }' ./*.su

# needs_only OBJECT PATTERN: a call to memcpy or to floating-point support would be one more need.
needs_only() {
    local symbols
    symbols=$(nm "$1")
    if grep -E ' [UBbDdSsGg] ' <<<"$symbols" | grep -Ev " U ($2)"; then
        echo "FAILED: $1 must not need or keep those"
        exit 1
    fi
}
needs_only core.o sa2a_platform_
needs_only device.o 'sa2a_core_step|doca_dpa_dev_|__dpa_thread_'

cd tests
"${cc[@]}" -c "$root/tests/dpa/bare/start.S"
"${cc[@]}" "${flags[@]}" -I "$root/tests/dpa/bare/include" -I "$root/include" \
    -c "$root"/tests/{dpa/bare/runtime,support/pattern,verbs/{chains,core,host,strict}}.c
ld.lld -static ./*.o ../core.o -o core-tests

# The default processor would accept floating-point instructions.
qemu-riscv64 -cpu sifive-e51 core-tests
