#include "support/resident.h"

#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t read_status_field(const char *name)
{
    FILE *file = fopen("/proc/self/status", "re");
    CHECK(file != NULL);
    size_t kib = 0;
    char line[256];
    while (kib == 0 && fgets(line, sizeof(line), file) != NULL) {
        if (strncmp(line, name, strlen(name)) == 0)
            kib = strtoul(line + strlen(name), NULL, 10);
    }
    fclose(file);
    CHECK_THAT(kib != 0, "/proc/self/status has no %s", name);
    return kib * 1024;
}

size_t resident_bytes(void)
{
    return read_status_field("VmRSS:");
}

size_t resident_bytes_peak(void)
{
    return read_status_field("VmHWM:");
}

size_t resident_anonymous_bytes(void)
{
    return read_status_field("RssAnon:");
}
