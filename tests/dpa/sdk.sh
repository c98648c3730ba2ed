#!/usr/bin/env bash
# Usage: sdk.sh CMAKE DOUBLE-HEADER-FOLDER
#
# Configures with SA2A_WITH_DOCA, first with no SDK and then with a stand-in, whose dpacc is the
# host's compiler. That shows what the build looks for and calls, and nothing about the real dpacc.
set -euo pipefail

cmake=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
sdk=$work/doca
cd "$work"

fail() { cat log && echo "FAILED: $1" && exit 1; }

configure() {
    "$cmake" -S "$root" -B build -DSA2A_WITH_DOCA=ON -DSA2A_DOCA_ROOT="$sdk" \
        -DSA2A_BUILD_{TESTS,PROGRAMS}=OFF >log 2>&1
}

install_version() {
    local name
    for name in doca-common doca-dpa doca-rdma libflexio; do
        printf 'libdir=%s\nName: %s\nDescription: a stand-in\nVersion: %s\n' "$sdk/lib" "$name" "$1" \
            >"$sdk/lib/pkgconfig/$name.pc"
    done
}

expect_refusal() {
    ! configure || fail "configuring went well with $1"
    grep -q 'the DPA (SA2A_WITH_DOCA) needs DOCA' log || fail "the DPA is not named with $1"
}

expect_refusal "no SDK"

mkdir -p "$sdk"/{lib/pkgconfig,tools}
cp -r "$2" "$sdk/include"
ln -s "$root/tests/dpa" "$sdk/include/dpa"
cat >"$sdk/tools/dpacc" <<'DPACC'
#!/usr/bin/env bash
set -eu
printf '%s\n' "$@" >"${0%/*}/arguments"
while (($#)); do
    case $1 in
    *.c | -I*) inputs+=("$1") ;;
    -o) archive=$2 ;;
    esac
    shift
done
cc -c "${inputs[@]}" && ar rc "$archive" ./*.o
DPACC
chmod +x "$sdk/tools/dpacc"

install_version 2.9.1
expect_refusal "DOCA 2.9"

install_version 3.0.0058
configure || fail "configuring with DOCA 3.0"
"$cmake" --build build --target sa2a_dpa_image >log 2>&1 || fail "building the DPA's image"

nm --defined-only "$(find build -name sa2a_dpa.a)" | cat - "$sdk/tools/arguments" >log
for wanted in ' T sa2a_dpa_turn' ' T sa2a_dpa_wake' ' T sa2a_core_step' --app-name=sa2a_dpa_app \
    -mcpu=nv-dpa-bf3 "-device-libs=-L$sdk/lib -ldoca_dpa_dev "; do
    grep -qF -- "$wanted" log || fail "neither dpacc's arguments nor its archive have '$wanted'"
done

# From 3.2, every sample of NVIDIA's that notifies a thread declares this feature.
install_version 3.2.0
ln -s "$(command -v cp)" "$sdk/tools/dpa-app-attributes2blob"
configure || fail "configuring with DOCA 3.2"
"$cmake" --build build --target sa2a_dpa_image >log 2>&1 || fail "building the image for DOCA 3.2"
blob=$(sed -n 's/^--dpa-proc-attr=//p' "$sdk/tools/arguments")
grep -qx '  Generating_Empty_CQE: true' "$blob" || fail "the thread cannot be notified on DOCA 3.2"
