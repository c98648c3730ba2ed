# Runs the cases of scripts/bench and files their rows. A case is a name and a command that prints
# CSV; its rows go to the file of its `table`, behind the part, the name and the `mpi` variant.
# shellcheck shell=bash disable=SC2154  # the options are set by scripts/bench

tables=(exchange pingpong bandwidth threads overlap ucx items shuffle pyarrow spill)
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
    rm -f "$output"/{report.md,ratios.csv,conditions.md,{headline,sizes,counts,sweep}.svg}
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
    local file=$output/$table.csv lines line

    [[ -n $2 ]] || return 0
    mapfile -t lines <<<"$2"
    [[ -s $file ]] || echo "part,case,mpi,${lines[0]}" >"$file"
    for line in "${lines[@]:1}"; do
        echo "$part,$1,${mpi:-},$line"
    done >>"$file"
}

# name_outcome EXIT-STATUS SECONDS: a launcher that has to be killed at the limit gives 137, and so
# does one whose rank was killed for its memory.
name_outcome() {
    if (($1 == 0)); then
        echo ok
    elif (($1 == 124)) || (($1 == 137 && ${2%.*} >= 10#0${time_limit%.*})); then
        echo timed out
    else
        echo failed
    fi
}

run_case() {
    local name=${1//[,\"|]/ } start=${EPOCHREALTIME/./} code=0 status rows elapsed log

    log=logs/case-$((++n_run)).log
    printf '[%3d/%d] %-9s %-11s %-36s' $n_run $n_cases "$part" "${mpi:-}" "$name" >&2
    echo "${*:2}" >"$output/$log"
    # A launcher that is ended may write a notice among the rows.
    rows=$(MPIRUN_TIMEOUT=$time_limit "${@:2}" 2>>"$output/$log" </dev/null) || code=$?
    echo "$rows" >>"$output/$log"
    keep_rows "$name" "$(grep -E '^[a-z0-9_-]+,[^ ]' <<<"$rows")"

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

# Prints the ways to run Open MPI that can differ for a case. ob1-no-cma has its single copy off.
list_variants() {
    local pml

    for pml in "${pmls[@]}"; do
        echo "$pml"
        [[ -z ${no_mpi:-} ]] || return 0
        [[ $pml != ob1 || -n ${network:-} && ${per_host:-1} == 1 ]] || echo ob1-no-cma
    done
}

# measure NAME RANKS COMMAND OPTION...: a case of sa2a-bench on each variant of MPI. A part may set:
#   no_mpi    if the case times no MPI, and so needs only one variant
#   unbound   to give each rank more than the one core that it is otherwise bound to
#   network   to `lo` for TCP within this host, or to `eth0` for hosts of scripts/hosts
#   per_host  to the ranks on each of those (1)
#   program   to the words that replace sa2a-bench and COMMAND
measure() {
    local table=$3 binding=(--map-by core --bind-to core) mpi flags variables

    [[ " $* " != *" --bw "* ]] || table=bandwidth
    [[ -v program ]] || local program=("$bench" "$3")
    (($2 <= ${physical_cores:=$(count_cores)})) || binding=(--use-hwthread-cpus --bind-to hwthread)
    [[ -z ${unbound:-} ]] || binding=(--bind-to none)
    for mpi in $(list_variants); do
        # A job that fails is ended with no pause between the signals.
        variables=("OMPI_MCA_pml=${mpi%%-*}" OMPI_MCA_odls_base_sigkill_timeout=0) flags=()
        # The first is Open MPI 4's setting, and the second is 5's.
        [[ $mpi != ob1-no-cma ]] || flags=(-x OMPI_MCA_btl_vader_single_copy_mechanism=none
            -x 'OMPI_MCA_smsc=^cma,knem,xpmem')
        # ob1 polls every BTL that it has, so it gets only the one that the case uses.
        case ${network:-} in
        '') variables+=('OMPI_MCA_btl=vader,self') ;;
        lo) variables+=('OMPI_MCA_btl=tcp,self' SA2A_SHARE=0) ;;
        esac
        # Left to itself, ucx declines a machine that has no RDMA card.
        [[ $mpi != ucx ]] || variables+=(OMPI_MCA_opal_common_ucx_{tls,devices}"=any")
        if [[ $mpi == ucx || $* == *,ucc* || ${SA2A_TRANSPORT:-} == ucx ]]; then
            # These settings of UCX would make sa2a choose it too, so sa2a's transport is named.
            variables+=("UCX_NET_DEVICES=${network:-lo}" "SA2A_TRANSPORT=${SA2A_TRANSPORT:-tcp}")
            [[ -z ${network:-} || ${per_host:-1} != 1 ]] || variables+=('UCX_TLS=tcp,self')
        fi
        if [[ ${network:-} == eth0 ]]; then
            variables+=("CPUS_PER_RANK=$((${unbound:-0} + 1))")
            flags=("$root/scripts/hosts" $(($2 / ${per_host:-1})) "${per_host:-1}" "${flags[@]}" --)
        else
            flags=("$root/scripts/mpirun" -n "$2" "${binding[@]}" "${flags[@]}")
        fi
        "$on_case" "$1" env "${variables[@]}" "${flags[@]}" "${program[@]}" "${@:4}" --format csv
    done
}
