#!/usr/bin/env bash
# Usage: guards.sh NAME
#
# Tests that the checks of CI fail when they should. Each works on a copy of what it reads.
set -euo pipefail
# shellcheck source=tests/package/common.bash
source "$(dirname "$0")/common.bash"

copy_interface() {
    need abidw abidiff gcc
    cp -r "$root"/{abi,include,scripts} .
}

# check_abi SED-SCRIPT [ARGUMENT]: scripts/abi, on edited headers and a library of empty functions.
check_abi() {
    cp "$root"/include/sa2a/*.h include/sa2a
    sed -i "$1" include/sa2a/*.h
    [[ -z $1 ]] || ! diff -r "$root/include" include >/dev/null || die "'$1' changed nothing"
    find include -name '*.h' ! -name mpi.h -printf '#include <%P>\n' >library.c
    declarations include | sed 's/$/ { __builtin_trap(); }/' >>library.c
    succeed gcc -g -shared -fPIC -Iinclude library.c -o library.so \
        -Wl,-soname,"libsa2a.so.${VERSION%%.*}" -Wl,--version-script="$root/src/sa2a.map"
    capture scripts/abi "${@:2}" library.so
}

readonly ADDITIONS=(
    '/^SA2A_API int sa2a_comm_rank/a SA2A_API int sa2a_newer(sa2a_comm_t *comm);'
    '/^} sa2a_exchange_params_t;/i uint64_t newer;'
    '/^} sa2a_cuda_params_t;/i const sa2a_setting_t *newer;'
    '/^} sa2a_peer_counters_t;/i uint64_t newer;'
    '/^} sa2a_transport_t;/i , SA2A_NEWER'
    '/^} sa2a_status_t;/i , SA2A_NEWER = -1000'
    '/^} sa2a_exchange_flags_t;/i , SA2A_NEWER = 1 << 30'
    '/^enum { SA2A_MAX_ITEM_SIZE/a static inline int sa2a_newer(void)\n{\n    return 1;\n}'
    's|^    next = slot->next;|/* Newer. */\n& |'
)

readonly BREAKS=(
    '/ sa2a_comm_trim(sa2a_comm_t/d'
    's/\(sa2a_comm_trim(sa2a_comm_t \*comm\)/\1, int more/'
    's/\(sa2a_wait(sa2a_exchange_t \*ex, \)int/\1long/'
    's/\(sa2a_wait(sa2a_exchange_t \*ex, \)int/\1unsigned/'
    's/sa2a_flush(sa2a_exchange_t/sa2a_flush(sa2a_writer_t/'
    's/sa2a_comm_rank(const /sa2a_comm_rank(/'
    's/int sa2a_comm_size/size_t sa2a_comm_size/'
    's/sa2a_status_t status, void \*user)/void *user, sa2a_status_t status)/'
    '/^    sa2a_done_fn done;/i uint64_t newer;'
    '/^    uint64_t memory_limit;/i uint32_t in_the_padding;'
    '/^    void \*alloc_arg;/d'
    's/^    uint64_t op_id;/    double op_id;/; /^} sa2a_exchange_params_t;/i uint64_t newer;'
    's/chunks_sent, chunks_received/chunks_received, chunks_sent/'
    's/^    uint32_t spin_us;/    uint32_t renamed;/'
    's/^    const int \*dsts;/    int *dsts;/'
    '/^} sa2a_chunk_t;/i uint64_t newer;'
    's/char text\[248\]/char text[256]/'
    's/SA2A_TIMEOUT = 3/SA2A_TIMEOUT = 4/'
    's/SA2A_DISCOVER = 1 << 1/SA2A_DISCOVER = 1 << 5/'
    's/SA2A_MAX_ALIGNMENT = 256/SA2A_MAX_ALIGNMENT = 128/'
    '/^    SA2A_ANY_PEER = /d'
    's/\(sa2a_shuffle_declare(\)/\1int more, /'
    '/^} sa2a_shuffle_chunk_t;/i uint64_t newer;'
    's/sa2a_plan_flags_t/sa2a_renamed_t/'
    's/pusher + 1) + rank/pusher + 2) + rank/'
    's/sa2a_comm_create_mpi/sa2a_renamed/'
    's/__builtin_memcpy(place, meta, 8)/__builtin_memcpy(place + 8, meta, 8)/'
)

test_abi_passes_additions() {
    copy_interface
    local edit
    for edit in '' "${ADDITIONS[@]}"; do
        check_abi "$edit"
        ((status == 0)) || die "'$edit' was taken for a break: $(cat out)"
    done
}

test_abi_refuses_breaks() {
    copy_interface
    local edit passed=()
    for edit in "${BREAKS[@]}"; do
        check_abi "$edit"
        ((status == 1)) && grep -q '^abi: these' err || passed+=("$edit")
    done
    ((${#passed[@]} == 0)) || die "$(printf '\nno break was found in %s' "${passed[@]}")"
}

test_abi_records_only_additions() {
    copy_interface
    check_abi "${BREAKS[0]}" --update
    expect_status 1
    diff -r "$root/abi" abi || die "a break was recorded"

    check_abi "${ADDITIONS[1]}" --update
    expect_status 0
    check_abi ''
    expect_status 1
    expect_text out newer
}

# expect_forbidden FOLDER LINE
expect_forbidden() {
    echo "$2" >"src/$1/stray.c"
    capture .ci/layers
    expect_status 1
    expect_text out "$1/stray.c:1:"
    rm "src/$1/stray.c"
}

# expect_forbidden_in FILE LINE
expect_forbidden_in() {
    echo "$2" >>"src/$1"
    capture .ci/layers
    expect_status 1
    expect_text out "$1:$(wc -l <"src/$1"):"
    cp "$root/src/$1" "src/$1"
}

test_layers() {
    cp -r "$root"/{.ci,src} .
    succeed .ci/layers
    expect_forbidden util '#include "memory/pool.h"'
    expect_forbidden memory '#include <comm/comm.h>'
    expect_forbidden progress '#include "memory/pool.h"'
    expect_forbidden comm/ucx '#  include "coll/exchange.h"'
    expect_forbidden comm '#include "comm/../api/handles.h"'
    expect_forbidden api '#include "comm/transport.h"'
    expect_forbidden_in coll/pack.c '#include "comm/link/link.h"'
    expect_forbidden comm/tcp '#include "comm/link/link.h"'
    expect_forbidden comm/shm '#include "comm/tcp/stream.h"'
    expect_forbidden comm/gpu '#include "comm/link/link.h"'
    expect_forbidden comm/link 'sa2a_eager_t credits;'
    expect_forbidden api 'size_t limit = SA2A_INLINE_MAX;'
    expect_forbidden shuffle '#include "util/error.h"'
    expect_forbidden shuffle '#include <coll/exchange.h>'
    expect_forbidden api '#include "shuffle/store.h"'
    expect_forbidden_in coll/pack.c 'int on_ucx;'
    expect_forbidden_in coll/sender.c '#include "coll/exchange.h"'
    expect_forbidden_in coll/receiver.c 'void sa2a_discoveries_close(void *all);'
    expect_forbidden_in coll/edge.h 'sa2a_exchange_t *owner;'

    touch src/coll/stray.c
    capture .ci/layers
    expect_failure 1 "has no place in coll/"
    rm src/coll/stray.c

    mkdir src/stray
    capture .ci/layers
    expect_failure 1 "is not a layer"
}

run_test "$1"
