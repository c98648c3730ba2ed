#include "util/base.h"

uint64_t sa2a_counter_origin;

const char *sa2a_version(void)
{
    return SA2A_VERSION_TEXT;
}
