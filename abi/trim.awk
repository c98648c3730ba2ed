# Usage: awk -f trim.awk OLD.xml NEW.xml
#
# Prints NEW, as abidw wrote it, without its new enumerators, and with each struct that leads with
# struct_size cut back to its size in OLD. abidiff's own rules for those would hide other changes too.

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
    old_names[attribute("name")]
    next
}

/<enumerator/ && !(attribute("name") in old_names) { next }
/<class-decl/ && struct in old_size && size > old_size[struct] {
    sub(/size-in-bits='[0-9]+'/, "size-in-bits='" old_size[struct] "'")
}
/<data-member/ { added = struct in old_size && offset >= old_size[struct] }
!added
/<\/data-member/ { added = 0 }
