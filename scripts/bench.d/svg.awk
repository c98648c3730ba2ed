# What the charts share: the rows of ratios.csv by section, and the shapes. A program that uses this
# defines draw(), which gets the number of rows of `section`, and sets KIND to its kind of chart.

BEGIN {
    WIDTH = 760
    INK = "#222222"; GREY = "#767676"; GRID = "#e3e3e3"
    BLUE = "#0072b2"; ORANGE = "#d55e00"; GREEN = "#009e73"; PINK = "#cc79a7" # safe if colour-blind
}

table == "ratios" {
    n_rows[row["section"]]++
    for (column in row)
        cell[row["section"], n_rows[row["section"]], column] = row[column]
}

function at(i, column) {
    return cell[section, i, column]
}

function text(x, y, words, anchor, colour, style) {
    gsub(/&/, "\\&amp;", words)
    gsub(/</, "\\&lt;", words)
    printf "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" fill=\"%s\"%s>%s</text>\n", x, y,
        anchor, colour, style, words > file
}

function line(x1, y1, x2, y2, colour, width) {
    printf "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\" stroke=\"%s\" stroke-width=\"%s\"/>\n", x1, y1, x2, y2, colour, width > file
}

function box(x, y, width, height, colour) {
    printf "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n", x, y,
        width, height, colour > file
}

# Its own white ground keeps a chart readable on a dark page.
function begin_chart(height) {
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\"", WIDTH, height, WIDTH, height > file
    print " font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\">" > file
    box(0, 0, WIDTH, height, "#ffffff")
    text(20, 28, about[section, "title"], "start", INK, " font-size=\"16\" font-weight=\"bold\"")
    legend_x = 20
}

function legend(words, colour, width) {
    box(legend_x, 41, width, 12, colour)
    text(legend_x + width + 5, 51, words, "start", INK)
    legend_x += width + 24 + 6.2 * length(words)
}

END {
    for (s = 1; s <= n_sections; s++) {
        section = sections[s]
        if (about[section, "chart"] == KIND && section in n_rows) {
            file = section ".svg"
            draw(n_rows[section])
            print "</svg>" > file
            close(file)
        }
    }
}
