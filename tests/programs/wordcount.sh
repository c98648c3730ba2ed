#!/usr/bin/env bash
# Usage: wordcount.sh TEST
set -euo pipefail
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/harness.sh"

readonly DICTIONARY=/usr/share/dictd/gcide.dict.dz

# Writes to `want` what --all should print for the files, by way of the standard tools.
reference() {
    local file
    for file in "$@"; do
        cat "$file"
        echo
    done | tr -s ' \t\n\v\f\r' '\n' | sed '/^$/d' | sort | uniq -c |
        sed -E 's/^ *([0-9]+) /\1\t/' | sort -s -k1,1nr >want
}

expect_wanted() {
    expect_status 0
    cmp want out || die "wrong counts"
}

# expect_counts TEXT: with printf's escapes.
expect_counts() {
    printf '%b' "$1" >want
    expect_wanted
}

# counts_at_any_size TEXT FILE...: from one rank to more than most of these files have bytes.
counts_at_any_size() {
    local ranks
    for ranks in 1 2 3 4 5 7 11 32; do
        run --ranks "$ranks" --all "${@:2}"
        expect_counts "$1"
    done
}

# Words of every length up to 70, with skewed counts, and several times a small memory limit.
write_corpus() {
    awk 'BEGIN {
        for (i = 1; i <= 200000; i++) {
            n = int(i * i % 100003 / (i % 97 + 1))
            printf "%0" (n % 70 + 1) "d%s", n, i % 9 ? " " : "\r\n\t"
        }
    }' >corpus
    reference corpus
}

test_order() {
    printf 'b a\tab\nB\v\xc3\xa9\fb\r\nab  a, b' >text
    counts_at_any_size '3\tb\n2\tab\n1\tB\n1\ta\n1\ta,\n1\t\xc3\xa9\n' text
    expect_text err "9 words, 6 distinct, 23 bytes"
    expect_text err "32 ranks on loopback, holding"
}

test_top() {
    { seq 40 && seq 31 35 && echo 33; } >text
    run text
    expect_counts '3\t33\n2\t31\n2\t32\n2\t34\n2\t35\n1\t1\n1\t10\n1\t11\n1\t12\n1\t13\n'
    run --ranks 3 --top 2 text
    expect_counts '3\t33\n2\t31\n'
    run --ranks 3 --top 0 text
    expect_counts ''
    expect_text err "46 words, 40 distinct"
    reference text
    run --ranks 3 --top 41 text
    expect_wanted
}

test_any_bytes() {
    printf 'a\0b a \0 a\0b a\0 \xff\x85\xa0\x1c' >text
    counts_at_any_size '2\ta\0b\n1\t\0\n1\ta\n1\ta\0\n1\t\xff\x85\xa0\x1c\n' text
}

test_empty() {
    : >empty
    printf ' \n\n' >blank
    counts_at_any_size '' empty blank
    expect_text err "0 words, 0 distinct, 3 bytes"
}

test_several_files() {
    printf '\xef\xbb\xbfone tw' >first
    printf '\xef\xbb\xbf' >mark
    : >empty
    printf '\xef\xbb\xbfo one \xef\xbb\xbfone' >last
    counts_at_any_size '3\tone\n2\ttw\n1\to\n1\t\xef\xbb\xbfone\n' first mark empty last first
}

test_long_words() {
    head -c 5000000 /dev/zero | tr '\0' x >word
    { cat word && printf ' a ' && cat word && printf 'y\n' && cat word; } >text
    reference text
    run --ranks 1 --all text
    expect_wanted
    run --ranks 7 --all text
    expect_wanted
    run --ranks 3 --all --memory 1M text
    expect_wanted
}

test_corpus() {
    local ranks
    write_corpus
    for ranks in 1 2 5 16; do
        run --ranks "$ranks" --all corpus
        expect_wanted
        SA2A_PROGRESS=caller run --ranks "$ranks" --all --memory 1MiB corpus
        expect_wanted
        expect_text err streaming
    done
}

test_unsized_input() {
    printf 'a b' >text
    run --ranks 3 --all - text <(echo c a) < <(printf '\xef\xbb\xbfa c')
    expect_counts '3\ta\n2\tc\n1\tb\n'
    # The first says that it is empty, and the second that it fills a page.
    local file
    for file in /proc/version /sys/devices/system/cpu/possible; do
        [[ -r $file ]] || continue
        reference "$file"
        run --ranks 3 --all "$file"
        expect_wanted
    done
}

test_wide_encodings() {
    local encoding
    for encoding in UTF-16LE UTF-16BE UTF-32LE UTF-32BE; do
        printf '\xef\xbb\xbfhi' | iconv -f UTF-8 -t "$encoding" >marked
        echo 'no mark on this one' | iconv -f UTF-8 -t "$encoding" >bare
        run --ranks 16 marked
        expect_failure 1 "marked: the text is $encoding"
        run --ranks 16 bare
        expect_failure 1 "bare: the text is $encoding"
        run - < <(cat marked)
        expect_failure 1 "the text is $encoding"
    done
}

test_bad_files() {
    echo a >text
    run --ranks 4 text missing
    expect_failure 1 "missing: No such file or directory"
    run --ranks 4 text .
    expect_failure 1 ".: Is a directory"
    run $'two\nlines'
    expect_failure 1 "two?lines: No such file or directory"
}

test_usage() {
    echo a >text
    expect_common_usage text
    run
    expect_failure 2 "no file to count"
    run --top 1 --all text
    expect_failure 2 "either --top or --all"
    run --top -1 text
    expect_failure 2 "--top takes a whole number"
    run --memory lots text
    expect_failure 2 "--memory takes a size"
}

launch_corpus() {
    launch 3 --all "$@" corpus
    expect_wanted
    expect_text err "3 ranks on $transport"
    ((SA2A_SHARE)) || expect_text err " 0 bytes shared"
}

test_launched() {
    write_corpus
    on_every_path launch_corpus
    launch 2 --all - <corpus
    expect_wanted
}

test_launched_streaming() {
    write_corpus
    on_every_path launch_corpus --memory 1M
}

test_three_hosts() {
    local unset=() name
    need_launcher
    need_hosts
    ! compgen -G '/sys/class/infiniband/*' >/dev/null || skip inapplicable "an RDMA device makes UCX the default"
    for name in "${!SA2A_@}" "${!UCX_@}"; do
        unset+=(-u "$name")
    done
    write_corpus
    capture "$SCRIPTS/hosts" 3 2 -- env "${unset[@]}" "$PROGRAM" --all corpus
    expect_wanted
    expect_text err "6 ranks on tcp"
    grep -qE ' [1-9][0-9]* bytes shared with no copy, [1-9][0-9]* through the transport' err ||
        die "the words did not take both paths"
}

test_launched_failures() {
    seq 1000 >text
    printf '\xff\xfea\0' >wide
    launch 3 text missing
    expect_failure 1 "missing: No such file or directory"
    # Only the last rank meets this file, and the others are waiting for its words.
    SA2A_PROGRESS=caller launch 3 text wide
    expect_failure 1 "wide: the text is UTF-16LE"
    launch 3 text wide text wide text wide
    expect_failure 1 "wide: the text is UTF-16LE"
    launch 3 --ranks 2 text
    expect_failure 2 "--ranks would repeat the whole job"
}

test_dictionary() {
    [[ -r $DICTIONARY ]] || skip software "needs the package dict-gcide"
    zcat "$DICTIONARY" >gcide
    run --ranks 3 --all gcide
    expect_status 0
    # The digest of what `reference` gives for version 0.48, which takes it several seconds.
    sha256sum out >digest
    expect_text digest 63d50a59b0d23f3ad9dc0878de7b01f044c4e50d9b768b7c3d89783519018756
    expect_text err "5399736 words, 668163 distinct"
    run --ranks 2 --top 3 --memory 4M gcide
    expect_counts '206537\t[1913\n204811\tWebster]\n185047\tof\n'
}

run_test "$1"
