# Draws SECTION.svg with a bar for each ratio, and a mark at its target.

BEGIN {
    KIND = "bars"
    LEFT = 330; RIGHT = 690; TOP = 70; PITCH = 19; GAP = 7
}

# A bar past the scale is cut off, so that one outlier cannot flatten the others.
function place(ratio) {
    return LEFT + (RIGHT - LEFT) * (ratio + 0 < scale ? ratio : scale) / scale
}

function starts_case(i) {
    return i == 1 || at(i, "case") != at(i - 1, "case")
}

function draw_axis(bottom,    tick) {
    for (tick = 0; tick <= scale; tick += scale > 2 ? 0.5 : 0.25) {
        line(place(tick), TOP, place(tick), bottom, tick == 1 ? GREY : GRID, 1)
        text(place(tick), bottom + 16, tick, "middle", GREY)
    }
    text((LEFT + RIGHT) / 2, bottom + 36, about[section, "axis"] "; shorter is faster", "middle",
        INK)
}

function draw_bar(i, y,    ratio, verdict, target) {
    ratio = at(i, "ratio"); verdict = at(i, "verdict"); target = at(i, "target")
    if (starts_case(i))
        text(20, y + 11, at(i, "case"), "start", INK)
    text(LEFT - 8, y + 11, at(i, "subject") (at(i, "peer") == "UCC" ? " against UCC" : ""), "end",
        GREY)
    box(LEFT, y, place(ratio) - LEFT, 14, verdict == "missed" ? ORANGE : verdict == "met by the floor" ? GREEN : BLUE)
    if (target != "")
        line(place(target), y - 2, place(target), y + 16, INK, 2)
    text(WIDTH - 20, y + 11, (ratio + 0 > scale ? "» " : "") number(ratio), "end", INK)
}

function draw(n,    i, y, tops, seen) {
    scale = 1.25
    y = TOP
    for (i = 1; i <= n; i++) {
        while (scale < 2.5 && (at(i, "ratio") + 0 > scale || at(i, "target") + 0 >= scale))
            scale += scale < 2 ? 0.25 : 0.5
        tops[i] = y += starts_case(i) ? GAP : 0
        y += PITCH
        seen[at(i, "verdict")]
    }

    begin_chart(y + 54)
    if ("met" in seen || "missed" in seen || "met by the floor" in seen) {
        legend("target", INK, 2)
        legend("met" ("" in seen ? ", or none set" : ""), BLUE, 12)
        legend("missed", ORANGE, 12)
    }
    if ("met by the floor" in seen)
        legend("within 1.1 of the floor", GREEN, 12)
    draw_axis(y)
    for (i = 1; i <= n; i++)
        draw_bar(i, tops[i])
}
