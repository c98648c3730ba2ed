#include "util/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { FAMILY_EXTENDED = 0xf };

/* Older compilers have no name for recent families. */
static unsigned ask_family(void)
{
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    unsigned base = eax >> 8 & 0xf;
    return base == FAMILY_EXTENDED ? base + (eax >> 20 & 0xff) : base;
}

unsigned sa2a_cpu_family(void)
{
    static _Atomic unsigned family; /* In a virtual machine, asking takes microseconds. */
    if (family == 0)
        family = ask_family();
    return family;
}
#else
unsigned sa2a_cpu_family(void)
{
    return 0;
}
#endif
