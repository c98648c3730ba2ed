# Holds each measurement against its peer and its target, and prints the result as CSV. The targets
# are all here. A row with wrong data counts neither for sa2a nor for a peer.

BEGIN {
    MPI = "alltoallv neighbor probe nbx perchunk"
    MPI_COPY = "alltoallv-copy neighbor-copy probe-copy nbx-copy perchunk-copy"

    # By chunks: at two ranks, and at more.
    few[1] = 0.9;      many[1] = 0.8
    few[10000] = 1;    many[10000] = 0.75
    few[64] = 0.75;    many[64] = 0.65
    few[4] = 0.75;     many[4] = 0.7
}

# A group is the methods that did the same work in the same run.
row["valid"] == "true" {
    group = row["part"] SUBSEP (row["part"] == "stream" ? "" : row["case"]) SUBSEP \
        row["chunks"] SUBSEP row["bytes"] SUBSEP (row["part"] == "gpu" ? "" : row["pml"])
    if (!((group, "part") in work)) {
        groups[++n_groups] = group
        for (column in row)
            work[group, column] = row[column]
    }
    for (column in row)
        result[group, row["method"] row["threads"], column] = row[column]
}

function get(method, column) {
    return result[group, method, column]
}

# The value of another case of the GPU part, at the same size.
function gpu_time(other, method) {
    return result["gpu", other, "", bytes, "", method, "typical_us"]
}

function fastest(methods, column,    names, i, best) {
    for (i = split(methods, names, " "); i > 0; i--) {
        if (get(names[i], column) != "" &&
            (best == "" || get(names[i], column) + 0 < get(best, column) + 0))
            best = names[i]
    }
    return best
}

function judge(ratio, sense, target, value, floor) {
    if (target == "" || ratio == "")
        return ""
    if (sense == "<=" ? ratio <= target : ratio >= target)
        return "met"
    # A floor that is slower than the peer was disturbed, and excuses nothing.
    return floor != "" && value <= 1.1 * floor && floor * ratio <= value ? "met by the floor" : "missed"
}

# A case runs once on each of Open MPI's PMLs. The line that is worst for sa2a stays.
function keep_worst(key, badness, text) {
    if (!(key in line_of))
        keys[++n_keys] = key
    else if (badness <= worst[key])
        return
    worst[key] = badness
    line_of[key] = text
}

# Uses `section`, `label` and `x`.
function emit(subject, value, peer, peer_method, peer_value, unit, sense, target, floor,
              ratio, verdict, text, badness) {
    if (value == "")
        return
    ratio = peer_value + 0 > 0 ? value / peer_value : ""
    verdict = judge(ratio, sense, target, value + 0, floor)
    text = sprintf("%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s,%s", section, label,
        work[group, "pml"], x, subject, value, peer, peer_method, peer_value, floor, unit,
        ratio == "" ? "" : sprintf("%.4f", ratio), sense, target, verdict)
    # A high ratio is bad for sa2a where it is of times, or where the subject is MPI's own overlap.
    badness = sense == "<=" || subject ~ /^ialltoallv/ ? ratio + 0 : -ratio
    keep_worst(section SUBSEP label SUBSEP subject SUBSEP peer SUBSEP unit,
        badness + (verdict == "missed") * 1e6, text)
}

function against(subject, peer, methods, target,    best) {
    if ((best = fastest(methods, "median_us")) != "")
        emit(subject, get(subject, "median_us"), peer, best, get(best, "median_us"), "µs", "<=",
             target, get("floor", "median_us"))
}

function shared(    chunks, two, best) {
    chunks = work[group, "chunks"]
    two = work[group, "ranks"] == 2
    if (chunks == 1)
        against("sa2a", "best collective", "alltoallv neighbor", two ? few[1] : many[1])
    else
        against("sa2a", "best MPI", MPI, two ? few[chunks] : many[chunks])
    against("sa2a-discover", "best discovery", "nbx alltoallv", two ? 1 : 0.8)
    against("sa2a-copy", "best MPI", MPI_COPY, 1)
    against("sa2a", "UCC", "ucc")

    section = "first"
    best = fastest(MPI, "first_round_us")
    emit("sa2a", get("sa2a", "first_round_us"), "best MPI", best, get(best, "first_round_us"),
        "µs", "<=", 1.5)
    section = "stream"
    stream_time()
}

function stream_time() {
    emit("sa2a-stream", get("sa2a-stream", "median_us"), "holding", "", get("sa2a", "median_us"),
        "µs", "<=")
}

function stream(    column) {
    sub(/^[^:]*/, "2 ranks", label)
    stream_time()
    column = "peak_resident_bytes"
    if (get("sa2a-stream", column) != "")
        emit("sa2a-stream", get("sa2a-stream", column) / 1048576, "holding", "",
             get("sa2a", column) / 1048576, "MiB resident", "<=")
}

function sweep() {
    section = label
    x = label ~ /counts/ ? work[group, "chunks"] : bytes
    label = work[group, "chunks"] " × " size_text(bytes)
    against("sa2a", "best MPI", MPI)
}

function threads(    n) {
    label = work[group, "chunks"] " × " size_text(bytes)
    for (n = 2; n <= 8; n *= 2)
        emit(n " threads", get(n, "million_chunks_s"), "one thread", "", get(1, "million_chunks_s"),
             "million/s", ">=", n == 8 ? 5 : "")
}

function overlap(    methods, i, alone) {
    section = "overlap"
    split("sa2a ialltoallv ialltoallv-test", methods, " ")
    for (i = 1; i in methods; i++) {
        if ((alone = get(methods[i], "exchange_us")) != "")
            emit(methods[i], get(methods[i], "hidden") * alone, "exchange alone", "", alone, "µs",
                 ">=", i == 1 && cores >= 4 ? 0.9 : "")
    }
}

# The geometric mean of the ratios that keep_worst() has left.
function hosts_mean(    k, cells, n, sum) {
    for (k = 1; k <= n_keys; k++) {
        split(line_of[keys[k]], cells, ",")
        if (cells[1] == "hosts" && cells[7] == "best MPI") {
            sum += log(cells[12])
            n++
        }
    }
    if (n == 0)
        return
    section = "hosts"
    label = "geometric mean of " n " cases"
    group = x = ""
    emit("sa2a", exp(sum / n), "best MPI", "", 1, "", "<=", n == 10 ? 0.85 : "")
}

function rates(subject, peer, target) {
    emit(subject, get(subject, "average_mib_s"), peer, "", get(peer, "average_mib_s"), "MiB/s",
        ">=", target)
}

function gpu_latency(subject, target) {
    if (section == "gpu-latency")
        emit(subject, get(subject, "typical_us"), "UCX tag_lat", "", gpu_time("ucx_perftest",
            "tag-lat"), "µs", "<=", target)
    else
        emit(subject, get(subject, "typical_us"), subject " without kernels", "",
            gpu_time("gpu-latency", subject), "µs", "<=")
}

function pingpong() {
    section = label
    label = size_text(x = bytes)
    if (section == "latency")
        emit("sa2a", get("sa2a", "typical_us"), "mpi", "", get("mpi", "typical_us"), "µs", "<=",
            bytes == 8 ? 1.3 : "")
    else if (section == "bandwidth")
        rates("sa2a", "mpi")
    else if (section == "gpu-rate")
        rates("sa2a-copy", "device-copy", bytes == 268435456 ? 0.8 : "")
    else {
        gpu_latency("sa2a", 0.2)
        gpu_latency("sa2a-copy", 1)
    }
}

END {
    for (g = 1; g <= n_groups; g++) {
        group = groups[g]
        section = work[group, "part"]
        label = work[group, "case"]
        bytes = work[group, "bytes"]
        x = ""
        if (section == "shared")
            shared()
        else if (section == "overlap" || work[group, "exchange_us"] != "")
            overlap()
        else if (section == "hosts") {
            against("sa2a", "best MPI", MPI, 1)
            against("sa2a", "UCC", "ucc")
        } else if (section == "stream")
            stream()
        else if (section == "sweep")
            sweep()
        else if (section == "threads")
            threads()
        else if (section == "patterns")
            against("sa2a", "best MPI", MPI)
        else
            pingpong()
    }
    hosts_mean()
    print "section,case,pml,x,subject,value,peer,peer_method,peer_value,floor_value," \
        "unit,ratio,sense,target,verdict"
    for (k = 1; k <= n_keys; k++)
        print line_of[keys[k]]
}
