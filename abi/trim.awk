# Usage: awk -f trim.awk OLD.xml NEW.xml
#
# Prints NEW, as abidw wrote it, with each struct that leads with struct_size cut back to its size in
# OLD. abidiff's own rule for members added at the end would also hide changes to the other members.

function attribute(name,    parts) {
    return match($0, " " name "='[^']*'") && split(substr($0, RSTART), parts, "'") ? parts[2] : ""
}

/<class-decl/ {
    struct = attribute("name")
    size = attribute("size-in-bits") + 0
}
/<data-member/ { offset = attribute("layout-offset-in-bits") + 0 }

NR == FNR {
    if (attribute("name") == "struct_size" && offset == 0)
        old_size[struct] = size
    next
}

/<class-decl/ && struct in old_size && size > old_size[struct] {
    sub(/size-in-bits='[0-9]+'/, "size-in-bits='" old_size[struct] "'")
}
/<data-member/ { added = struct in old_size && offset >= old_size[struct] }
!added
/<\/data-member/ { added = 0 }
