#!/usr/bin/env bash
# Usage: consumers.sh NAME
#
# Tests that build other projects and programs on sa2a.
set -euo pipefail
# shellcheck source=tests/package/common.bash
source "$(dirname "$0")/common.bash"
readonly tutorial=$root/docs/tutorial.md

# build_project SOURCE [CMAKE-ARGUMENT...]: into build/, with the prefix as all that it has of sa2a.
build_project() {
    succeed cmake -S "$1" -B build -DCMAKE_PREFIX_PATH="$prefix" "${@:2}"
    succeed cmake --build build
}

# expect_consumers: the programs of consumer/, in build/.
expect_consumers() {
    local program
    for program in shared static through_plugin; do
        succeed timeout "$TIMEOUT_S" "build/$program"
        expect_text out "sa2a $VERSION on loopback"
    done
    expect_static build/static
    expect_static build/libplugin.so
    expect_text out NODELETE
}

test_find_package() {
    install_prefix
    # Where there is another compiler, it shows that the archive is tied to none.
    CC=$(command -v clang || echo "$CC") build_project "$here/consumer" -DREQUEST="${VERSION%.*}"
    expect_loads build/shared "$libdir"
    expect_consumers

    # As where /lib leads to /usr/lib.
    ln -s "$libdir" lib
    succeed cmake -B build -S "$here/consumer" -Dsa2a_DIR="$PWD/lib/cmake/sa2a"

    capture cmake -B build -S "$here/consumer" -DREQUEST="$((${VERSION%%.*} + 1))"
    expect_status 1
    expect_text err "version: $VERSION"
    capture cmake -B build -S "$here/consumer" -DREQUEST="COMPONENTS;cuda"
    expect_status 1
    expect_text err "sa2a has no components"
}

test_fetch_content() {
    need git
    # A repository of the files as they are now, whatever the checkout has committed.
    mkdir sa2a
    cp -r "$root"/{CMakeLists.txt,bench,cmake,examples,include,src,tests,tools} sa2a
    export GIT_CONFIG_GLOBAL=/dev/null
    unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
    succeed git -C sa2a init --initial-branch main
    succeed git -C sa2a add .
    succeed git -C sa2a -c user.name=test -c user.email=test commit --message sa2a

    succeed cmake -S "$here/subproject" -B build -DURL="file://$PWD/sa2a" \
        -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_UNITY_BUILD=ON
    succeed cmake --build build
    expect_consumers
    [[ -f build/libraries/libsa2a.so ]] || die "the library is not where its parent asked"
    grep -E '"command".*CMakeFiles/(shared|static)\.dir' build/compile_commands.json >commands
    ! grep -Eo ' -(W|std=|D_GNU|DSA2A|f)\S*' commands || die "the parent was given these flags"

    succeed ctest --test-dir build --show-only
    expect_text out "Total Tests: 0"
    succeed cmake --install build --prefix prefix
    [[ ! -e prefix ]] || die "sa2a installed itself unasked"
}

# The inline calls are compiled in the user's dialect, with the user's warnings.
test_headers_suit_any_build() {
    need gcc g++ clang clang++
    local build flags=(-I "$root/include" -Werror -Wall -Wextra -Wpedantic -Wconversion -c -o out.o)
    local builds=({gcc,clang}" -std="{c99,gnu11}
        {g++,clang++}" -x c++ -std=c++17 -Wold-style-cast")
    [[ $(uname -m) != x86_64 ]] || builds+=({gcc,clang}" -masm=intel")
    for build in "${builds[@]}"; do
        # shellcheck disable=SC2086  # it is a command with its options
        succeed $build -O2 "${flags[@]}" "$here/headers.c"
        succeed nm out.o
        expect_text out sa2a_writer_reserve_slowly
    done
    for build in -O0 -DSA2A_NO_INLINE; do
        succeed gcc -O2 "$build" "${flags[@]}" "$here/headers.c"
        ! nm out.o | grep _slowly || die "with $build, the exported calls are not used"
    done
}

# build_tutorial PROGRAM...: writes out each of the tutorial's files, which a comment on its first line
# names, and builds these programs against an installed prefix.
build_tutorial() {
    local program flags warnings
    install_prefix
    export PKG_CONFIG_PATH=$libdir/pkgconfig
    awk '/^```/ { file = "" } /^\/\* [a-z]+\.[ch] \*\/$/ { file = $2 } file { print >file }' "$tutorial"
    read -ra warnings <<<"$WARNING_FLAGS"
    read -ra flags < <(pkg-config --cflags --libs sa2a)
    for program in "$@"; do
        succeed "$CC" -O2 "${warnings[@]}" "$program.c" "${flags[@]}" -Wl,-rpath,"$libdir" -o "$program"
        expect_loads "$program" "$libdir"
    done
}

# expect_shown PATTERN: the job succeeded, and printed the lines of the tutorial that start so.
expect_shown() {
    expect_status 0
    grep "^$1" "$tutorial" >shown || die "the tutorial shows no '$1'"
    sort out | diff - shown || die "the output (<) is not the tutorial's (>)"
}

test_tutorial() {
    local flags
    build_tutorial hello stream
    succeed pkg-config --exact-version "$VERSION" sa2a
    mpirun -n 3 ./hello
    expect_shown 'hello from'
    mpirun -n 4 -x SA2A_MEMORY_LIMIT=1M ./stream
    expect_shown 'rank . streamed'

    read -ra flags < <(pkg-config --cflags --libs --static sa2a)
    succeed "$CC" hello.c "${flags[@]/#-lsa2a/-l:libsa2a.a}" -o static
    expect_static static
    mpirun -n 3 ./static
    expect_shown 'hello from'
}

test_tutorial_on_two_hosts() {
    need_launcher
    need_hosts
    build_tutorial stream shuffle
    capture "$SCRIPTS/hosts" 2 2 -x SA2A_MEMORY_LIMIT=1M -- ./stream
    expect_shown 'rank . streamed'
    capture "$SCRIPTS/hosts" 2 2 -- ./shuffle
    expect_shown 'rank . stored'
}

# build_example NAME [CMAKE-ARGUMENT...]: the installed copy, which can reach nothing in the checkout.
build_example() {
    install_prefix
    build_project "$prefix/$DOC_FOLDER/examples/$1" -DCMAKE_C_FLAGS="$WARNING_FLAGS" "${@:2}"
    expect_loads "build/$1" "$libdir"
}

test_example_unit_test() {
    build_example unit-test
    succeed timeout "$TIMEOUT_S" build/unit-test
    expect_text out "keys from each of 4 ranks reached their owners"
}

test_old_hwloc_is_left_out() {
    printf 'Name: hwloc\nDescription: too old\nVersion: 2.0.4\n' >hwloc.pc
    PKG_CONFIG_PATH=$PWD succeed cmake -S "$root" -B build -DSA2A_BUILD_{PROGRAMS,TESTS}=OFF \
        -DCMAKE_BUILD_TYPE=Debug
    expect_text out "hwloc left out"
}

test_example_join() {
    build_example join
    succeed timeout "$TIMEOUT_S" build/join
    expect_text out "4000 orders met their customers, and cost 388000"
}

test_example_shuffle() {
    need_launcher
    build_example shuffle
    succeed timeout "$TIMEOUT_S" build/shuffle
    expect_text out "workers saw the cancellation"
}

test_example_cpp() {
    need c++ mpicxx.openmpi
    build_example cpp -DMPI_CXX_COMPILER=mpicxx.openmpi
    succeed timeout "$TIMEOUT_S" build/cpp
    expect_text out "values arrived through sa2a $VERSION"
}

# expect_halo MPI LIBRARY LAUNCHER...: built with Debian's MPI of that name, which has that library.
expect_halo() {
    need_launcher
    need "mpicc.$1"
    build_example halo -DMPI_C_COMPILER="mpicc.$1"
    succeed ldd build/halo
    expect_text out "$2"
    succeed "${@:3}" -n 4 build/halo
    expect_text out "steps on 4 ranks match MPI's"
}

test_example_halo_open_mpi() {
    expect_halo openmpi libmpi.so "${LAUNCHER:-}"
}

test_example_halo_mpich() {
    expect_halo mpich libmpich.so timeout "$TIMEOUT_S" mpiexec.hydra \
        -launcher fork -localhost 127.0.0.1 -hosts 127.0.0.1 -iface lo
}

run_test "$1"
