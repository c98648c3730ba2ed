# Draws SECTION.svg with the figures against size or count, and their ratios below. Every axis is
# logarithmic, so that a cliff looks the same wherever it is.

BEGIN {
    KIND = "lines"
    LEFT = 84; RIGHT = 728
    split(BLUE " " ORANGE " " GREEN " " PINK, palette, " ")
}

function clear_series() {
    split("", points)
    split("", n_points)
    n_series = 0
    low = high = ""
}

function widen(y) {
    low = low == "" || y < low ? y : low
    high = high == "" || y > high ? y : high
}

function add_point(name, x, y) {
    if (y + 0 <= 0)
        return
    if (!(name in n_points))
        series[++n_series] = name
    if (!(name in colours))
        colours[name] = name == "floor" ? GREY : palette[++n_colours]
    points[name, ++n_points[name], "x"] = x
    points[name, n_points[name], "y"] = y
    widen(y + 0)
}

function place_x(x) {
    if (last_x == first_x)
        return (LEFT + RIGHT) / 2
    return LEFT + (RIGHT - LEFT) * log(x / first_x) / log(last_x / first_x)
}

function place_y(y) {
    return bottom - (bottom - top) * log(y / low) / log(high / low)
}

function draw_x_axis(    is_size, step, x) {
    is_size = about[section, "axis"] ~ /size/
    step = is_size ? (last_x / first_x > 1e5 ? 8 : 4) : (last_x > 1000 ? 10 : 2)
    for (x = first_x; x <= last_x; x *= step) {
        line(place_x(x), top, place_x(x), bottom, GRID, 1)
        text(place_x(x), bottom + 16, is_size ? size_text(x) : x, "middle", GREY)
    }
}

# Widens the range to whole powers of `base`.
function draw_y_axis(base, is_ratio,    first, last, power, y) {
    for (first = 0; base ^ first > low; first--);
    for (; base ^ (first + 1) <= low; first++);
    for (last = first + 1; base ^ last < high; last++);
    low = base ^ first
    high = base ^ last
    for (power = first; power <= last; power++) {
        y = place_y(base ^ power)
        line(LEFT, y, RIGHT, y, is_ratio && power == 0 ? INK : GRID, 1)
        text(LEFT - 8, y + 4, sprintf("%.9g", base ^ power), "end", GREY)
    }
}

# A peer is dashed and drawn last, so that a line that it covers still shows.
function draw_series(name,    i, x, y, path) {
    for (i = 1; i <= n_points[name]; i++) {
        x = place_x(points[name, i, "x"])
        y = place_y(points[name, i, "y"])
        path = path sprintf("%s%.1f %.1f", i == 1 ? "M" : " L", x, y)
        printf "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\"/>\n", x, y,
            colours[name] > file
    }
    printf "<path d=\"%s\" fill=\"none\" stroke=\"%s\"", path, colours[name] > file
    print (name in is_subject ? "" : " stroke-dasharray=\"6 4\"") " stroke-width=\"2\"/>" > file
}

function draw_panel(title, is_ratio,    i) {
    text(20, top - 12, title, "start", INK)
    draw_x_axis()
    draw_y_axis(!is_ratio || high / low > 64 ? 10 : 2, is_ratio)
    for (i = 1; i <= n_series; i++)
        draw_series(series[i])
}

function draw_figures(n,    i) {
    clear_series()
    for (i = 1; i <= n; i++) {
        is_subject[at(i, "subject")]
        add_point(at(i, "subject"), at(i, "x"), at(i, "value"))
    }
    for (i = 1; i <= n; i++) {
        add_point(at(i, "peer"), at(i, "x"), at(i, "peer_value"))
        add_point("floor", at(i, "x"), at(i, "floor_value"))
    }
    for (i = 1; i <= n_series; i++)
        legend(series[i], colours[series[i]], 12)
    top = 92; bottom = 322
    draw_panel(at(1, "unit"), 0)
}

function draw_ratios(n,    i) {
    clear_series()
    widen(1)
    for (i = 1; i <= n; i++)
        add_point(at(i, "subject"), at(i, "x"), at(i, "ratio"))
    top = 382; bottom = 502
    draw_panel("ratio to " (at(1, "peer") == at(n, "peer") ? at(1, "peer") : "each one's peer") \
               "; " (at(1, "sense") == "<=" ? "lower" : "higher") " is faster", 1)
}

function draw(n,    i, has_ratios) {
    split("", colours)
    n_colours = 0
    first_x = at(1, "x") + 0
    last_x = at(n, "x") + 0
    for (i = 1; i <= n; i++)
        has_ratios += at(i, "ratio") != ""

    begin_chart(has_ratios ? 552 : 372)
    draw_figures(n)
    if (has_ratios)
        draw_ratios(n)
    text((LEFT + RIGHT) / 2, bottom + 36, about[section, "axis"], "middle", INK)
}
