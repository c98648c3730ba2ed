# What the scripts share. Sourcing this sets `root` to the checkout.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export SA2A_TCP_INTERFACES=lo

build_packages=(gcc libc6-dev libxxhash-dev cmake ninja-build pkg-config libucx-dev libhwloc-dev libpmix-dev
    libibverbs-dev libopenmpi-dev openmpi-bin)
# shellcheck disable=SC2034  # used by the scripts that source this
test_packages=(
    libcriterion-dev dict-gcide iproute2
    clang lld qemu-user                                             # the DPA's code
    qemu-system-x86 busybox-static cpio rdma-core ibverbs-providers # a guest with an RDMA device
    g++ make git dpkg-dev file mandoc mpich libmpich-dev            # the package and its users
    python3-dev python3-venv                                        # the Python package
)

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }
refuse() { say "$@"; exit 2; }

# shellcheck disable=SC2034  # matches a number above 0, for the scripts that source this
positive='^(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)$'

# usage STATUS: prints the comment that heads the calling script, and exits.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&"$(($1 == 0 ? 1 : 2))"
    exit "$1"
}

# Prints one CPU of each core that this process may run on.
list_cores() {
    local allowed

    allowed=$(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status)
    lscpu -p=CPU,CORE,SOCKET | awk -F, -v allowed="$allowed" '
        BEGIN {
            for (i = split(allowed, ranges); i > 0; i--) {
                n = split(ranges[i], ends, "-")
                for (cpu = ends[1] + 0; cpu <= ends[n] + 0; cpu++)
                    usable[cpu]
            }
        }
        $1 in usable && !seen[$2, $3]++ { print $1 }'
}

# Unsets the inherited settings of Open MPI, PMIx and UCX, some of which make MPI a much weaker peer.
# It names each, and lists them in `undone`.
undo_mpi_settings() {
    local name

    undone=()
    for name in "${!OMPI_@}" "${!PRTE_@}" "${!PMIX_@}" "${!UCX_@}"; do
        undone+=("$name=${!name}")
        unset "$name"
    done
    ((${#undone[@]} == 0)) || say "ignoring ${undone[*]}"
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

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        die "failed: $*"
    }
}

# install_python_tools: puts the pinned tools in build-python/.
install_python_tools() {
    [[ -x $root/build-python/bin/pip ]] || quietly python3 -m venv "$root/build-python"
    quietly "$root/build-python/bin/pip" install --requirement "$root/.ci/requirements.txt"
}

# configure PRESET [CMAKE-ARGUMENT...]: one of CMakePresets.json.
configure() {
    # Unlike -G, the variable leaves a folder that has another generator as it is.
    ! command -v ninja >/dev/null || local -x CMAKE_GENERATOR=Ninja
    quietly env -C "$root" cmake --preset "$@"
}

# build PRESET [TARGET...]
build() {
    say "building the preset $1"
    quietly env -C "$root" cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target} "${@:2}"
}

# build_programs TARGET...: in build/.
build_programs() {
    install_packages "${build_packages[@]}"
    configure release
    build release "$@"
}
