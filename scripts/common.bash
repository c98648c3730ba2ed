# What the scripts share. Sourcing this sets `root` to the checkout.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export UCX_NET_DEVICES=lo

build_packages=(gcc libc6-dev cmake ninja-build pkg-config libucx-dev libhwloc-dev libpmix-dev
    libibverbs-dev libopenmpi-dev openmpi-bin)
# Clang, lld and qemu-user run the DPA's code; the last five, the guest that has an RDMA device.
# shellcheck disable=SC2034  # used by the scripts that source this
test_packages=(libcriterion-dev clang lld qemu-user dict-gcide iproute2 qemu-system-x86
    busybox-static cpio rdma-core ibverbs-providers)

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

# usage STATUS: prints the comment that heads the calling script, and exits.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&"$(($1 == 0 ? 1 : 2))"
    exit "$1"
}

# install_packages NAME...: installs those of the Debian packages that are missing, and says so.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this system has no apt; it needs its own equivalents of: $*"
        return
    fi
    local name missing=() as_root=()
    for name in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] ||
            missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi

    say "installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    "${apt[@]}" update || say "the package lists could not all be updated"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}"
}

# configure DIRECTORY [CMAKE-ARGUMENT...]: an optimised build unless the arguments say otherwise.
configure() {
    local directory=$1 generator=()
    shift
    if [[ ! -f $directory/CMakeCache.txt ]] && command -v ninja >/dev/null; then
        generator=(-G Ninja)
    fi
    cmake -S "$root" -B "$directory" "${generator[@]}" "$@" >/dev/null ||
        die "CMake could not configure $directory"
}

# build DIRECTORY [TARGET...]: shows the compiler's output only if it fails.
build() {
    local directory=$1 output
    shift
    say "building ${directory#"$root"/}/"
    output=$(cmake --build "$directory" --parallel "$(nproc)" ${1:+--target} "$@" 2>&1) || {
        echo "$output" >&2
        die "the build failed"
    }
}

# run_tests DIRECTORY CTEST-ARGUMENT...: two at a time, since each has several ranks of its own.
run_tests() {
    ctest --test-dir "$1" --parallel 2 --output-on-failure --no-tests=error --timeout 600 "${@:2}"
}

# Builds the programs in build/. Tests stay as they were: off, unless scripts/test has been run.
build_programs() {
    local tests=()
    install_packages "${build_packages[@]}"
    [[ -f $root/build/CMakeCache.txt ]] || tests=(-DSA2A_BUILD_TESTS=OFF)
    configure "$root/build" "${tests[@]}"
    build "$root/build" "$@"
}
