/* The checksum of the spill file, XXH3. xxHash's header chooses its vector instructions when it is
 * compiled, so each set has a file of its own. Both give the same results. */
#ifndef SA2A_SHUFFLE_CHECKSUM_H
#define SA2A_SHUFFLE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

uint64_t sa2a_checksum(const void *data, size_t len, uint64_t seed);

/* It exists only on x86-64, and the processor must have AVX2. */
uint64_t sa2a_checksum_avx2(const void *data, size_t len, uint64_t seed);

#endif
