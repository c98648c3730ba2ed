# Reads CSV files with headers. For the rules that follow, `row` holds the record by column name,
# and `table` is the file's name without folder or suffix.

function split_csv(line, cells,    n, cell) {
    for (n = 1; ; n++) {
        match(line, /^("([^"]|"")*"|[^,]*)/)
        cell = substr(line, 1, RLENGTH)
        line = substr(line, RLENGTH + 1)
        if (cell ~ /^"/) {
            cell = substr(cell, 2, length(cell) - 2)
            gsub(/""/, "\"", cell)
        }
        cells[n] = cell
        if (line == "")
            return n
        line = substr(line, 2)
    }
}

# Three significant digits, and never an exponent.
function number(value) {
    if (value == "")
        return ""
    value += 0
    return sprintf(value >= 99.95 ? "%.0f" : value >= 9.995 ? "%.1f" : value >= 0.9995 ? "%.2f" : "%.3f", value)
}

function size_text(bytes) {
    if (bytes % 1048576 == 0)
        return bytes / 1048576 " MiB"
    return bytes % 1024 == 0 ? bytes / 1024 " KiB" : bytes " B"
}

FNR == 1 {
    n_columns = split_csv($0, column_names)
    table = FILENAME
    gsub(/^.*\/|\.csv$/, "", table)
    next
}

{
    split("", row)
    split("", record)
    split_csv($0, record)
    for (column = 1; column <= n_columns; column++)
        row[column_names[column]] = record[column]
}

# Every program that names sections reads sections.csv first.
table == "sections" {
    sections[++n_sections] = row["section"]
    for (column in row)
        about[row["section"], column] = row[column]
}
