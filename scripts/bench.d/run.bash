# Runs the cases of scripts/bench and files their rows. A case is a name and a command that prints
# CSV; its rows go to the file of its `table`, behind the part, the name and the `pml`.
# shellcheck shell=bash disable=SC2154  # the options are set by scripts/bench

tables=(exchange pingpong bandwidth threads overlap ucx)
n_cases=0 n_run=0 n_failed=0

count_cores() {
    list_cores | wc -l
}

# Every Open MPI has ob1, and one that was built with UCX has ucx too.
choose_pmls() {
    local launcher

    pmls=(ob1)
    launcher=$(command -v "${MPIRUN:-mpirun}") || return 0
    if ((!quick)) && [[ $("${launcher%/*}/ompi_info" 2>/dev/null) == *'MCA pml: ucx'* ]]; then
        pmls+=(ucx)
    fi
}

# Removes only what an earlier run may have written.
prepare_output() {
    local name

    mkdir -p "$output/logs"
    for name in "${tables[@]}"; do
        rm -f "$output/$name.csv"
    done
    while IFS=, read -r name _; do
        rm -f "$output/$name.svg"
    done <"$helpers/sections.csv"
    rm -f "$output"/logs/case-*.log
    echo part,case,status,seconds,log >"$output/cases.csv"
}

print_case() {
    echo "# $part: $1"
    echo "${*:2}"
}

count_case() {
    n_cases=$((n_cases + 1))
}

# keep_rows NAME ROWS: a case that was cut short keeps the rows that it finished.
keep_rows() {
    local file=$output/$table.csv

    [[ -n $2 ]] || return 0
    [[ -s $file ]] || echo "part,case,pml,${2%%$'\n'*}" >"$file"
    lead=$part,$1,${pml:-} awk 'NR > 1 { print ENVIRON["lead"] "," $0 }' <<<"$2" >>"$file"
}

# name_outcome EXIT-STATUS SECONDS: a launcher that has to be killed at the limit gives 137, and so
# does one whose rank was killed for its memory.
name_outcome() {
    if (($1 == 0)); then
        echo ok
    elif (($1 == 124)) || { (($1 == 137)) && awk "BEGIN { exit ($2 < $time_limit) }"; }; then
        echo timed out
    else
        echo failed
    fi
}

run_case() {
    local name=${1//[,\"|]/ } start=${EPOCHREALTIME/./} code=0 status rows elapsed log

    log=logs/case-$((++n_run)).log
    printf '[%3d/%d] %-9s %-3s %-44s' $n_run $n_cases "$part" "${pml:-}" "$name" >&2
    echo "${*:2}" >"$output/$log"
    # A launcher that is ended may write a notice among the rows.
    rows=$(MPIRUN_TIMEOUT=$time_limit "${@:2}" 2>>"$output/$log" </dev/null) || code=$?
    echo "$rows" >>"$output/$log"
    keep_rows "$name" "$(grep -E '^[a-z0-9-]+,[^ ]' <<<"$rows")"

    elapsed=$(((${EPOCHREALTIME/./} - start) / 100000))
    elapsed=$((elapsed / 10)).$((elapsed % 10))
    status=$(name_outcome $code $elapsed)
    ((code == 0)) || n_failed=$((n_failed + 1))
    printf ' %5s s  %s\n' "$elapsed" "$status" >&2
    echo "$part,$name,$status,$elapsed,$log" >>"$output/cases.csv"
}

# skip_part REASON
skip_part() {
    [[ $on_case == run_case ]] || return 0
    say "$part: skipped: $1"
    echo "$part,$1,skipped,," >>"$output/cases.csv"
}

# measure NAME RANKS COMMAND OPTION...: a case of sa2a-bench on each PML. A part may set:
#   unbound   to give each rank more than the one core that it is otherwise bound to
#   network   to `lo` for TCP within this host, or to `eth0` for a host of scripts/hosts for each rank
measure() {
    local table=$3 binding=(--map-by core --bind-to core) pml launcher variables

    [[ " $* " != *" --bw "* ]] || table=bandwidth
    (($2 <= ${physical_cores:=$(count_cores)})) || binding=(--use-hwthread-cpus --bind-to hwthread)
    [[ -z ${unbound:-} ]] || binding=(--bind-to none)
    launcher=("$root/scripts/mpirun" -n "$2" "${binding[@]}")
    [[ ${network:-} != eth0 ]] ||
        launcher=("CPUS_PER_RANK=$((${unbound:-0} + 1))" "$root/scripts/hosts" "$2" 1 --)
    for pml in "${pmls[@]}"; do
        variables=("OMPI_MCA_pml=$pml")
        # ob1 polls every BTL that it has, so it gets only the one that the case uses.
        case ${network:-} in
        '') variables+=('OMPI_MCA_btl=vader,self') ;;
        lo) variables+=('OMPI_MCA_btl=tcp,self' SA2A_SHARE=0) ;;
        esac
        # Left to itself, ucx declines a machine that has no RDMA card.
        [[ $pml != ucx ]] || variables+=(OMPI_MCA_opal_common_ucx_{tls,devices}"=any")
        if [[ $pml == ucx || $* == *,ucc* || ${SA2A_TRANSPORT:-} == ucx ]]; then
            # These settings of UCX would make sa2a choose it too, so sa2a's transport is named.
            variables+=("UCX_NET_DEVICES=${network:-lo}" "SA2A_TRANSPORT=${SA2A_TRANSPORT:-tcp}")
            [[ -z ${network:-} ]] || variables+=('UCX_TLS=tcp,self')
        fi
        "$on_case" "$1" env "${variables[@]}" "${launcher[@]}" "$bench" "${@:3}" --format csv
    done
}
