# shellcheck shell=bash
# shellcheck disable=SC2034  # the scripts that source this use its variables
# Shared by the tests of the package.
#
#   BUILD          the build folder
#   LIB_FOLDER     where a prefix has its libraries
#   DOC_FOLDER     and where its documents
#   VERSION        the project's
#   CC             the compiler that built it
#   WARNING_FLAGS  that compiler's flags for warnings

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
root=${here%/tests/*}
# shellcheck source=tests/programs/harness.sh
source "$here/../programs/harness.sh"
unset LD_LIBRARY_PATH DESTDIR
# Under MPICH, hwloc would otherwise try to connect to X displays.
export HWLOC_COMPONENTS=-gl

# need COMMAND...: skips the test unless each is installed.
need() {
    local name
    for name in "$@"; do
        command -v "$name" >/dev/null || skip software "needs $name"
    done
}

# succeed COMMAND...: like capture, and it must exit with 0.
succeed() {
    capture "$@"
    ((status == 0)) || { cat out >&2 && die "exit status $status"; }
}

# Sets `prefix` and `libdir`. The files are moved once installed, so none may name where it was put.
install_prefix() {
    succeed cmake --install "$BUILD" --prefix "$PWD/elsewhere"
    prefix=$PWD/prefix
    libdir=$prefix/$LIB_FOLDER
    mv elsewhere "$prefix"
}

# declarations INCLUDE-FOLDER: each function that the headers say is exported, on a line of its own.
declarations() {
    cat "$1"/sa2a/*.h | tr '\n' ' ' | grep -oP 'SA2A_API [\w *]*?sa2a_\w+\([^;]*'
}

# expect_loads PROGRAM FOLDER: that is where the loader finds libsa2a for it.
expect_loads() {
    local path
    path=$(ldd "$1" | awk '/libsa2a/ { print $3 }')
    [[ $path -ef $2/libsa2a.so ]] || die "$1 loads '$path', which is not in $2"
}

# expect_static FILE: it has the library's code, and needs no copy of it.
expect_static() {
    succeed readelf --dynamic --syms --wide "$1"
    ! grep 'NEEDED.*libsa2a' out || die "$1 needs the shared library"
    grep -Eq ' [0-9]+ sa2a_comm_close$' out || die "$1 does not have the library's code"
}
