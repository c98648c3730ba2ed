#!/usr/bin/env bash
# Usage: spmv.sh TEST
#
#   TEST_MATRICES  a folder with six matrices of the SuiteSparse collection, named below
set -euo pipefail
FIXTURES=$(cd "$(dirname "$0")/matrices" && pwd)
# shellcheck source=tests/programs/harness.sh
source "$(dirname "$0")/harness.sh"

readonly BANNER='%%MatrixMarket matrix coordinate real general'

# expect_halo PAIRS ELEMENTS
expect_halo() {
    expect_status 0
    expect_text out "\"pairs\": $1, \"elements\": $2,"
    expect_text out '"valid": true}'
}

# expect_product FILE RANKS PAIRS ELEMENTS SUM: one iteration, in which x is 1, 2, 3 and so on.
expect_product() {
    run --ranks "$2" --iterations 1 --format json "$1"
    expect_halo "$3" "$4"
    expect_text out "\"y_sum\": $5,"
}

# expect_refusal CONTENT TEXT: the content has printf's escapes.
expect_refusal() {
    printf '%b' "$1" >bad.mtx
    run --ranks 2 bad.mtx
    expect_failure 1 "bad.mtx: $2"
}

test_fields_and_symmetries() {
    expect_product "$FIXTURES/general.mtx" 1 0 0 '[19, 0]'
    expect_product "$FIXTURES/general.mtx" 2 2 4 '[19, 0]'
    expect_product "$FIXTURES/general.mtx" 12 6 6 '[19, 0]'
    expect_product "$FIXTURES/symmetric.mtx" 2 2 4 '[28, 0]'
    expect_product "$FIXTURES/skew.mtx" 3 4 4 '[-5.5, 0]'
    expect_product "$FIXTURES/hermitian.mtx" 2 2 3 '[8, -3]'
    expect_product "$FIXTURES/pattern.mtx" 4 4 4 '[10, 0]'
}

test_text_and_iterations() {
    run --ranks 4 --iterations 1000 "$FIXTURES/pattern.mtx"
    expect_status 0
    expect_text out "matrix     4 x 4, 4 entries"
    expect_text out "halo       4 pairs, 4 elements"
    expect_text out "sum of y   2008000"
    expect_text out "valid      yes"
}

test_sloppy_files() {
    local edit
    for edit in 's/$/\r/' 's/ /\t  /g; s/^/ /; s/$/ /' G 's/.*/\U&/' '1s/.*/\L&/' '1s/%%/%/' \
        '1s/%%/%% /' '1s/ general//' '1s/real/double/' '1s/$/ % by me/' '1s/^/\xef\xbb\xbf/' \
        '1i % a title' '5i % a remark' 's/1e1/+1.0D+01/' 's/^4 1 /4.0 1e+00 /' \
        's/ /\xc2\xa0/g'; do
        sed "$edit" "$FIXTURES/general.mtx" >sloppy.mtx
        cmp -s sloppy.mtx "$FIXTURES/general.mtx" && die "'$edit' changed nothing"
        expect_product sloppy.mtx 2 2 4 '[19, 0]'
    done
    expect_product <(tr '\n' '\r' <"$FIXTURES/general.mtx") 2 2 4 '[19, 0]'
    expect_product <(head -c -1 "$FIXTURES/general.mtx") 2 2 4 '[19, 0]'
    expect_product <(printf '%%%09000d\n' 0 | cat "$FIXTURES/general.mtx" -) 2 2 4 '[19, 0]'
}

test_degenerate_matrices() {
    expect_product <(printf '%s\n' "$BANNER" '0 0 0') 3 0 0 '[0, 0]'
    expect_product <(printf '%s\n' "$BANNER" '5 5 0') 3 0 0 '[0, 0]'
    expect_product <(printf '%s\n' "$BANNER" '2 2 2' '1 2 1' '1 2 2') 2 1 1 '[6, 0]'
    expect_product <(printf '%s\n' "$BANNER" '2 2 2' '1 2 nan' '2 1 inf') 2 2 2 null
}

test_bad_headers() {
    expect_refusal '' "the file is empty"
    expect_refusal '2 2 1\n1 1 1\n' "line 1: expected a banner"
    expect_refusal '\xff\xfe%\0%\0' "line 1: the file is UTF-16"
    expect_refusal '\x1f\x8b\x08\0' "line 1: the file is compressed with gzip"
    expect_refusal "${BANNER/coordinate/array}\n" "line 1: this is a dense 'array' file"
    expect_refusal "${BANNER/general/symetric}\n" "line 1: unknown word 'symetric'"
    expect_refusal "${BANNER/real/}\n" "line 1: the banner names no field"
    expect_refusal "$BANNER\n%\n" "line 2: the file is truncated"
    expect_refusal "$BANNER\n2 2\n" "line 2: expected the size line"
    expect_refusal "$BANNER\n-2 2 1\n" "line 2: the number of rows -2 is out of range"
    expect_refusal "$BANNER\n2 4294967298 1\n" "line 2: the number of columns 4294967298 is out"
    expect_refusal "$BANNER\n2 2 99999999999999999999\n" "line 2: the number of entries"
    expect_refusal "$BANNER\n2000000000 2 1\n1 1 1\n" "line 2: the size 2000000000 x 2 is too large"
    expect_refusal "${BANNER/general/symmetric}\n2 3 0\n" "line 2: a symmetric matrix must be square"
}

test_bad_entries() {
    local start="$BANNER\r\n\r\n2 3 2\r\n1 1 1\r\n"
    expect_refusal "$start" "line 4: the file is truncated: it ends after 1 of the 2 entries"
    expect_refusal "${start}2 2" "line 5: expected 3 numbers in each real entry, but found 2"
    expect_refusal "${start}2 2 1 1" "line 5: expected 3 numbers in each real entry, but found 4"
    expect_refusal "${start}3 1 1" "line 5: the row index 3 is out of range: 1 to 2"
    expect_refusal "${start}1 0 1" "line 5: the column index 0 is out of range: 1 to 3"
    expect_refusal "${start}1.5 1 1" "line 5: the row index 1.5 is not a whole number"
    expect_refusal "${start}1 1 2,5" "line 5: the value '2,5' is not a number"
    expect_refusal "${start}1 1 1\n2 2 1" "line 6: more than the 2 entries that line 3 announces"
    expect_refusal "$BANNER\n2 2 99999999999\n1 1 1\n" "line 3: the file is truncated"
    run missing.mtx
    expect_failure 1 "missing.mtx: No such file or directory"
    run .
    expect_failure 1 ".: Is a directory"
}

test_usage() {
    expect_common_usage "$FIXTURES/general.mtx"
    run
    expect_failure 2 "expected one matrix file, but got 0"
    run --iterations 0 a.mtx
    expect_failure 2 "--iterations takes a whole number"
    run --format xml a.mtx
    expect_failure 2 "--format takes text or json, not 'xml'"
}

launch_ring() {
    launch 4 --iterations 50 --format json "$FIXTURES/pattern.mtx"
    expect_halo 4 4
    expect_text out "\"ranks\": 4, \"transport\": \"$transport\""
    expect_text out '"y_sum": [5400, 0]'
}

test_launched() {
    on_every_path launch_ring
}

test_launched_failures() {
    local good=$FIXTURES/general.mtx
    head -n 5 "$good" >short.mtx
    launch 3 short.mtx
    expect_failure 1 "short.mtx: line 5: the file is truncated"
    mpirun -n 2 "$PROGRAM" "$good" : -n 1 "$PROGRAM" missing.mtx
    expect_failure 1 "missing.mtx: No such file or directory"
}

# Ranks that disagree on one value show that the check can fail.
test_launched_wrong_product() {
    sed 's/1e1/10.001/' "$FIXTURES/general.mtx" >other.mtx
    mpirun -n 1 "$PROGRAM" --format json "$FIXTURES/general.mtx" : -n 1 "$PROGRAM" other.mtx
    expect_status 1
    expect_text out '"valid": false'
    expect_text err "y differs from the serial product in 1 of 4 rows"
}

# expect_published NAME ENTRIES PAIRS/ELEMENTS...: at 4, 16 and 64 ranks.
expect_published() {
    local file=${TEST_MATRICES:-}/$1.mtx entries=$2 ranks
    [[ -r $file ]] || skip data "needs $1.mtx in the folder that TEST_MATRICES names"
    shift 2
    for ranks in 4 16 64; do
        run --ranks "$ranks" --iterations 2 --format json "$file"
        expect_halo "${1%/*}" "${1#*/}"
        expect_text out "\"entries\": $entries,"
        shift
    done
}

test_suitesparse() {
    expect_published bcsstk13 83883 12/1425 112/4240 764/9767
    expect_published bayer10 94926 10/13325 81/14983 344/18228
    expect_published rajat01 43250 12/4460 126/7462 602/9508
    expect_published ca-GrQc 28980 12/8982 240/18586 4014/25004
    expect_published young1c 4089 6/174 30/870 368/1746
    expect_published Franz6_id1959_aug 48472 11/6791 112/14451 659/20536
}

run_test "$1"
