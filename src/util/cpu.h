/* Which processor this is. They differ in how best to take cache lines back from another core. */
#ifndef SA2A_UTIL_CPU_H
#define SA2A_UTIL_CPU_H

#include <stdbool.h>

enum { SA2A_FAMILY_ZEN_5 = 0x1a };

static inline bool sa2a_cpu_is_amd(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/* Returns the number that its maker gives an x86-64 processor's family, or 0 for any other. */
unsigned sa2a_cpu_family(void);

#endif
