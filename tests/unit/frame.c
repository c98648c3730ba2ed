/* The reader of frames, on runs that no sender would write. */
#include "coll/frame.h"

#include <criterion/criterion.h>

static uint64_t run_of(uint64_t count, uint64_t meta_len, uint64_t len)
{
    return SA2A_CHUNK_RUN | count << SA2A_MAX_CHUNK_BITS | meta_len << SA2A_RUN_LEN_BITS | len;
}

/* Reads a frame of `n_words` that starts with `header`, three chunks at a time. */
static bool is_sound(uint64_t header, size_t n_words, size_t count, size_t alignment)
{
    static _Alignas(SA2A_MAX_ALIGNMENT) uint64_t words[64];
    words[0] = header;
    sa2a_frame_reader_t reader = {(const uint8_t *)words, n_words * sizeof(words[0]),
                                  .alignment = alignment, .left = count};
    for (size_t n; reader.left > 0;) {
        sa2a_chunk_t views[3];
        if (!sa2a_frame_read(&reader, views, SA2A_COUNT_OF(views), sizeof(views[0]), &n))
            return false;
        cr_assert_leq((const uint8_t *)views[n - 1].data + views[n - 1].len,
                      reader.base + reader.len);
    }
    return true;
}

Test(frame, a_malformed_run_is_refused)
{
    cr_assert(is_sound(run_of(7, 8, 5), 15, 7, 8));
    cr_assert_not(is_sound(run_of(7, 8, 5), 14, 7, 8), "it passes the frame's end");
    cr_assert_not(is_sound(run_of(7, 8, 5), 16, 7, 8), "bytes are left over");
    cr_assert_not(is_sound(run_of(7, 8, 5), 15, 6, 8), "the record counts fewer");
    cr_assert_not(is_sound(run_of(7, 8, 5), 15, 8, 8), "the record counts more");
    cr_assert_not(is_sound(run_of(7, 8, 5), 15, 7, 16), "its payloads are misaligned");
    cr_assert_not(is_sound(run_of(1, 8, 5), 3, 1, 8), "it has one chunk");
    cr_assert_not(is_sound(run_of(0, 8, 5), 2, 1, 8), "it has none");
    cr_assert_not(is_sound(run_of(7, 0, 0), 1, 7, 8), "its chunks take no room");
    cr_assert_not(is_sound(UINT64_MAX, 64, 7, 8), "every field is at its largest");
}

Test(frame, claiming_touches_only_the_unused_lines_and_only_once)
{
    enum { USED = SA2A_CACHE_LINE + 8, N_LINES = 4 };
    uint8_t bytes[(N_LINES + 1) * SA2A_CACHE_LINE];
    memset(bytes, 1, sizeof(bytes));
    sa2a_frame_t frame = {bytes, USED, sizeof(bytes), .n_unclaimed = N_LINES};
    sa2a_frame_claim(&frame);
    for (size_t i = 0; i < sizeof(bytes); i++) {
        bool claimed = i > USED && i % SA2A_CACHE_LINE == 0 && i / SA2A_CACHE_LINE < N_LINES;
        cr_assert_eq(bytes[i], !claimed);
    }
    cr_assert_eq(frame.n_unclaimed, 0);
}
