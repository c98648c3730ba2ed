#!/usr/bin/env bash
# Usage: wheel.sh TEST BUILD-FOLDER MOCK-CUDA-FOLDER [SA2A-BENCH]
# Builds the wheel or tests it, with the tools of TEST_PYTHON, which is python3 by default.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
# shellcheck source=scripts/common.bash
source "$here/../../scripts/common.bash"
# shellcheck source=tests/support/skip.bash
source "$here/../support/skip.bash"

readonly python=${TEST_PYTHON:-python3} build=$2 mock_cuda=$3 bench=${4:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PYTHONPATH=$work/site PYTHONDONTWRITEBYTECODE=1 PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# need LACK MODULE...
need() {
    "$python" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
        "${@:2}" || skip "$1" "$python lacks one of: ${*:2}"
}

need_builder() { need software pip scikit_build_core Cython auditwheel abi3audit; }

# run_pytest ARGUMENT...: on the wheel, installed outside the checkout.
run_pytest() {
    need_builder
    need software pytest numpy pandas pyarrow polars duckdb mpi4py
    quietly "$python" -m pip install --target site "$build"/dist/*.whl
    "$python" -m pytest -q -p no:cacheprovider -W error --tb=native \
        -o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true "$@"
}

test_build() {
    need_builder
    rm -rf "$build/dist"
    quietly "$python" -m pip wheel --no-build-isolation --wheel-dir "$build/dist" \
        --config-settings "build-dir=$build/wheel" "$root"

    local wheels=("$build"/dist/*)
    [[ ${#wheels[@]} == 1 && ${wheels[0]} == *-cp311-abi3-* ]] || die "pip made ${wheels[*]}"
    (($(stat -c %s "${wheels[0]}") < 1 << 20)) || die "the wheel has grown past 1 MiB"
    "$python" -m abi3audit --strict "${wheels[0]}"
    # It gives a manylinux tag only to a wheel that needs no library but the system's own.
    "$python" -m auditwheel show "${wheels[0]}" | tr '\n' ' ' |
        grep -o 'consistent with the following platform tag: "manylinux[^"]*"'
}

# This builds the last commit, unoptimised to save time, as if no optional header were installed.
test_from_git() {
    need_builder
    git -C "$root" cat-file -e HEAD:./pyproject.toml || skip inapplicable "this is not a git checkout"
    CMAKE_ARGS='-DSA2A_WITH_UCX=OFF -DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON' \
        SKBUILD_CMAKE_BUILD_TYPE=None \
        quietly "$python" -m pip install --no-build-isolation --target site "git+file://$root"
    # With -S it sees no other package.
    "$python" -S - <<'END'
import sa2a

with sa2a.Communicator.manual(0, 1) as comm:
    assert sa2a.Team(comm).allgather(b"hello") == [b"hello"]
try:
    sa2a.Communicator.manual(0, 1, transport="ucx")
except sa2a.UnsupportedError as error:
    print(error)
else:
    raise SystemExit("UCX was built in")
END
}

test_package() { run_pytest "$here"; }

test_interface() {
    need software distributed
    run_pytest "$here/interface.py"
}

test_dask() {
    need software dask distributed cryptography
    run_pytest "$here/with_dask.py"
}

test_against_c() { TEST_BENCH=$bench run_pytest "$here/against_c.py"; }

# The mock takes a context on GPU 0 for an accident.
test_cuda_mock() {
    TEST_GPU=1 LD_LIBRARY_PATH=$mock_cuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} run_pytest "$here/device.py"
}

test_cuda() {
    nvidia-smi -L >/dev/null 2>&1 || skip gpu "there is no NVIDIA GPU"
    need software torch
    run_pytest "$here/device.py" "$here/with_torch.py"
}

"test_$1"
