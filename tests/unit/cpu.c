#include "util/cpu.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Linux lists a family only for x86. */
Test(cpu, the_maker_and_the_family_are_those_that_linux_reports)
{
    FILE *info = fopen("/proc/cpuinfo", "r");
    cr_assert_not_null(info);
    unsigned long family = 0;
    bool is_amd = false;
    for (char line[256]; fgets(line, sizeof(line), info) != NULL;) {
        is_amd |= strstr(line, "AuthenticAMD") != NULL;
        if (strncmp(line, "cpu family", strlen("cpu family")) == 0)
            family = strtoul(strchr(line, ':') + 1, NULL, 10);
    }
    fclose(info);
    cr_assert_eq(sa2a_cpu_is_amd(), is_amd);
    cr_assert_eq(sa2a_cpu_family(), family);
}
