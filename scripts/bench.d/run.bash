# Runs the cases of scripts/bench and files their rows. A case is a name and a command that prints
# CSV; its rows go to the file of its `table`, behind the part and the name.
# shellcheck shell=bash disable=SC2154  # the options are set by scripts/bench

tables=(exchange pingpong bandwidth threads overlap ucx)
n_cases=0 n_run=0 n_failed=0

# Two hardware threads of one core count once.
count_cores() {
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
        $1 in usable && !seen[$2, $3]++ { cores++ }
        END { print cores }'
}

choose_launcher() {
    launcher=("$root/scripts/mpirun")
    if [[ $("${launcher[@]}" --version 2>/dev/null) == *'(Open MPI) '[5-9].* ]]; then
        launcher=("$helpers/loopback-only" "${launcher[@]}")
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
    [[ -s $file ]] || echo "part,case,${2%%$'\n'*}" >"$file"
    prefix=$part,$1 awk 'NR > 1 { print ENVIRON["prefix"] "," $0 }' <<<"$2" >>"$file"
}

run_case() {
    local name=${1//[,\"|]/ } start=${EPOCHREALTIME/./} code=0 status rows elapsed log

    log=logs/case-$((++n_run)).log
    printf '[%2d/%d] %-9s %-44s' $n_run $n_cases "$part" "$name" >&2
    echo "${*:2}" >"$output/$log"
    # A launcher that is ended may write a notice among the rows.
    rows=$(MPIRUN_TIMEOUT=$time_limit "${@:2}" 2>>"$output/$log" </dev/null) || code=$?
    echo "$rows" >>"$output/$log"
    keep_rows "$name" "$(grep -E '^[a-z0-9-]+,[^ ]' <<<"$rows")"

    case $code in
    0) status=ok ;;
    124) status='timed out' ;;
    *) status=failed ;;
    esac
    ((code == 0)) || n_failed=$((n_failed + 1))
    elapsed=$(((${EPOCHREALTIME/./} - start) / 100000))
    elapsed=$((elapsed / 10)).$((elapsed % 10))
    printf ' %5s s  %s\n' "$elapsed" "$status" >&2
    echo "$part,$name,$status,$elapsed,$log" >>"$output/cases.csv"
}

# skip_part REASON
skip_part() {
    [[ $on_case == run_case ]] || return 0
    say "$part: skipped: $1"
    echo "$part,$1,skipped,," >>"$output/cases.csv"
}

# measure NAME RANKS COMMAND OPTION...: a case of sa2a-bench, with the variables in `settings`.
# Each rank is bound to a core, unless `unbound` is set.
measure() {
    local table=$3 binding=(--map-by core --bind-to core)

    [[ " $* " != *" --bw "* ]] || table=bandwidth
    (($2 <= ${physical_cores:=$(count_cores)})) || binding=(--use-hwthread-cpus --bind-to hwthread)
    [[ -z ${unbound:-} ]] || binding=(--bind-to none)
    "$on_case" "$1" env "${settings[@]}" "${launcher[@]}" -n "$2" "${binding[@]}" \
        "$bench" "${@:3}" --format csv
}
