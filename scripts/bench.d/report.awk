# Prints report.md from sections.csv, cases.csv, ratios.csv and the measurements.

function note_version(name, value) {
    if (value != "" && !noted[name, value]++)
        versions = versions "- " name ": " value "\n"
}

function quantity(value) {
    return value == "" ? "" : number(value) " " row["unit"]
}

function ratio_line(    peer, target, to_floor) {
    peer = row["peer"]
    if (row["peer_method"] != "")
        peer = peer " (`" row["peer_method"] "`" (peer == "UCC" ? "" : " on " row["pml"]) ")"
    target = row["target"] == "" ? "" : (row["sense"] == "<=" ? "≤ " : "≥ ") row["target"]
    to_floor = row["floor_value"] + 0 > 0 ? number(row["value"] / row["floor_value"]) : ""
    return "| " row["case"] " | `" row["subject"] "` | " quantity(row["value"]) " | " peer " | " \
        quantity(row["peer_value"]) " | " number(row["ratio"]) " | " to_floor " | " target " | " \
        (row["verdict"] == "missed" ? "**missed**" : row["verdict"]) " |\n"
}

function print_section(name) {
    print "\n## " about[name, "title"] "\n"
    if (about[name, "note"] != "")
        print about[name, "note"] "\n"
    if (about[name, "chart"] != "")
        print "![" about[name, "title"] "](" name ".svg)\n"
    print "| Case | Method | Its figure | Peer | Peer's figure | Ratio | To the floor |" \
        " Target | Verdict |"
    print "|---|---|--:|---|--:|--:|--:|--:|---|"
    printf "%s", lines[name]
}

table == "cases" && row["status"] != "ok" {
    n_failed += row["status"] != "skipped"
    absent = absent "| " row["part"] " | " row["case"] " | " row["status"] " | " row["log"] " |\n"
}

table == "ratios" {
    lines[row["section"]] = lines[row["section"]] ratio_line()
    n_targets += row["verdict"] != ""
    n_met += row["verdict"] ~ /^met/
}

"valid" in row {
    note_version("sa2a", row["sa2a_version"])
    note_version("MPI", row["mpi_version"])
    note_version("UCC", row["ucc_version"])
    note_version("Transport", row["transport_detail"])
    note_version("Compiler", row["compiler"])
    note_version("GPU", row["gpu"])
    note_version("ucx_perftest", row["version"])
    if (row["oversubscribed"] == "true")
        note_version("Warning", "`" row["case"] "` had more ranks than CPUs")
}

END {
    print "# sa2a beside MPI\n"
    printf "**Targets met: %d of %d. Cases that failed or timed out: %d.**\n\n", n_met, n_targets,
        n_failed
    while ((getline line < "logs/conditions.txt") > 0)
        print "- " line
    print versions
    print "A ratio is the method's figure over its peer's, from the same run. Of a case's runs" \
        " on several PMLs, the one that is worst for sa2a is shown."
    if (absent != "")
        printf "\n## Not measured\n\n| Part | Case | Status | Log |\n|---|---|---|---|\n%s", absent
    for (s = 1; s <= n_sections; s++) {
        if (sections[s] in lines)
            print_section(sections[s])
    }
}
