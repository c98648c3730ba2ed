#!/usr/bin/env bash
# Usage: installed.sh NAME
#
# Tests of the files that are installed, or packed in the .deb.
set -euo pipefail
# shellcheck source=tests/package/common.bash
source "$(dirname "$0")/common.bash"

# expect_working PREFIX: its programs load its library, and three ranks count as sort and uniq do.
expect_working() {
    local program
    for program in "$1"/bin/*; do
        expect_loads "$program" "$1/$LIB_FOLDER"
    done
    tr -s '[:space:]' '\n' <"$root/LICENSE" | grep . | sort | uniq -c |
        awk '{ print $1 "\t" $2 }' | sort -s -k1,1nr >expected
    mpirun -n 3 "$1/bin/sa2a-wordcount" --all "$root/LICENSE"
    expect_status 0
    expect_text err "3 ranks on tcp"
    diff expected out || die "the counts are wrong"
}

# expect_only_the_product PREFIX: nothing of the tests, such as the double of DOCA or the mock driver.
expect_only_the_product() {
    local library="libsa2a\.(a|so[.0-9]*)|pkgconfig/sa2a\.pc|cmake/sa2a/sa2a-[a-z-]+\.cmake"
    local document='[A-Z]+(\.md)?|docs/[a-z-]+\.(md|svg)|examples/.*'
    local programs='sa2a-(bench|bfs|info|partition|spmv|wordcount)'
    find "$1" ! -type d -printf '%P\n' >files
    ! grep -Evx -e "$LIB_FOLDER/($library)" -e "$DOC_FOLDER/($document)" -e "bin/$programs" \
        -e "share/man/man1/$programs\.1" \
        -e 'include/sa2a/(arrow|cuda|inline|items|mpi|plan|sa2a|shuffle|team)\.h' files ||
        die "these are not the product's"

    # Only a stand-in defines a function of DOCA, libibverbs or the CUDA driver.
    local file
    for file in "$1"/bin/* "$1/$LIB_FOLDER"/libsa2a.*; do
        nm --defined-only --quiet "$file"
        nm --defined-only --quiet --dynamic "$file"
    done >symbols
    expect_text symbols sa2a_version
    ! grep -E ' (the_double|double_settle|doca_dpa_create|ibv_open_device|cuInit)\b' symbols ||
        die "a stand-in for a library was installed"
}

test_prefix() {
    install_prefix
    expect_only_the_product "$prefix"
    ! grep -rlF "$BUILD" "$libdir"/{cmake,pkgconfig} || die "these name the build folder"
    expect_working "$prefix"
}

test_deb() {
    need apt-get dpkg-shlibdeps file
    need_launcher
    succeed cpack --config "$BUILD/CPackConfig.cmake" -B "$PWD"
    local deb=("$PWD/sa2a_${VERSION}_"*.deb) name
    succeed dpkg-deb --field "${deb[@]}" Depends
    expect_text out libc6
    ! grep -E 'ucx|pmix|hwloc|ibverbs' out || die "the package cannot be installed without these"
    succeed dpkg-deb --field "${deb[@]}" Recommends Suggests
    for name in libucx0 libpmix2 libhwloc15 libibverbs1; do
        expect_text out "$name"
    done
    succeed apt-get install --simulate "${deb[@]}"
    succeed dpkg-deb --extract "${deb[@]}" unpacked
    expect_only_the_product "$PWD/unpacked/usr"
    expect_working "$PWD/unpacked/usr"
}

test_shared_library() {
    install_prefix
    succeed readelf --dynamic "$libdir/libsa2a.so"
    expect_text out "soname: [libsa2a.so.0]"
    expect_text out NODELETE

    declarations "$prefix/include" | sed 's/(.*/@@SA2A_0/; s/.*[ *]//' | sort >declared
    nm --dynamic --defined-only "$libdir/libsa2a.so" | awk '$2 != "A" { print $3 }' | sort >exported
    diff declared exported || die "the library does not export what its headers declare"
}

# Only glibc's own parts: before 2.34 it has libdl and libpthread apart.
test_needs_only_libc() {
    install_prefix
    succeed readelf --dynamic "$libdir/libsa2a.so"
    expect_text out "[libc.so"
    ! grep NEEDED out | grep -Ev '\[(libc|libdl|libpthread|ld(-linux[a-z0-9_-]*|64))\.so' ||
        die "the library cannot be loaded without these"
    succeed nm --dynamic --undefined-only "$libdir/libsa2a.so"
    ! grep ' U ' out | grep -v @GLIBC_ || die "these are not libc's"
}

test_needs_no_static_thread_local_storage() {
    install_prefix
    succeed readelf --dynamic --relocs --wide "$libdir/libsa2a.so"
    expect_text out FLAGS
    ! grep -E 'STATIC_TLS|_TPOFF|_TPREL' out || die "dlopen() fails where glibc has none to spare"
}

test_static_library() {
    install_prefix
    succeed nm --extern-only --defined-only "$libdir/libsa2a.a"
    expect_text out "T sa2a_version"
    # GCC anchors each file's debugging information with a weak symbol, named FILE.c.HASH.
    ! awk 'NF == 3 { print $3 }' out | grep -Ev '^sa2a_|\.c\.[0-9a-f]+$' ||
        die "these could clash with a program's names"
    succeed readelf --sections --wide "$libdir/libsa2a.a"
    ! grep -F .gnu.lto_ out || die "the archive has GCC's intermediate code"
}

# Prints the options that its input names, once each.
options() {
    grep -oP '(?<![^\s[(])(--[a-z][\w-]*|-[a-zA-Z](?=, --))' | sort -u
}

# all_help PROGRAM: its help, and that of each command that it lists.
all_help() {
    local command
    "$1" --help | tee help
    grep -qF 'COMMAND --help' help || return 0
    awk '/^  [a-z]/ { print $1 }' help | while read -r command; do
        "$1" "$command" --help
    done
}

test_manual_pages() {
    need mandoc
    install_prefix
    local program page
    for program in "$prefix"/bin/*; do
        page=$prefix/share/man/man1/${program##*/}.1
        succeed mandoc -T lint -W warning "$page"
        all_help "$program" | options >in_help
        expect_text in_help --help
        mandoc -T ascii -O width=1000 "$page" | sed 's/.\x08//g' | options >in_page
        diff in_help in_page || die "${page##*/} (>) and --help (<) have different options"
    done
}

# Programs never name the two slow paths of inline.h.
test_the_manual_names_every_call() {
    declarations "$root/include" | sed 's/(.*//; s/.*[ *]//' | grep -v '_slowly$' | sort >declared
    expect_text declared sa2a_version
    grep -ohE '\bsa2a_\w+' "$root"/docs/*.md | sort -u | comm -23 declared - >missing
    [[ ! -s missing ]] || die "no page of docs/ names $(xargs <missing)"
}

# Prints the anchor of each heading of its input.
anchors() {
    sed -n 's/^#\+ //p' | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

# expect_links FOLDER: each link of the manual there leads to a file and a heading.
expect_links() {
    local page link file
    for page in "$1"/*.md "$1"/docs/*.md; do
        { grep -oP '\]\(\K(?!https?:)[^)]+' "$page" || true; } | while read -r link; do
            file=${page%/*}/${link%#*}
            [[ $link != '#'* ]] || file=$page
            [[ -e $file ]] || die "$page links to $link, which is not there"
            [[ $link == *'#'* ]] || continue
            anchors <"$file" >headings
            grep -qxF "${link#*#}" headings || die "$page links to $link, which is no heading"
        done
    done
    for page in "$1"/docs/*.md; do
        expect_text "$1/README.md" "(docs/${page##*/})"
    done
}

test_links() {
    expect_links "$root"
    install_prefix
    expect_links "$prefix/$DOC_FOLDER"
}

run_test "$1"
