/* A ring gives back the heads that were written, whatever their lengths and their bodies. */
#include "comm/shm/ring.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { WORDS = SA2A_RING_INLINE_MAX / sizeof(uint64_t) };

static sa2a_ring_t reader, writer;

static void open_ring(void)
{
    int fd;
    cr_assert_eq(sa2a_ring_create(&reader, &fd), SA2A_OK);
    cr_assert_eq(sa2a_ring_map(&writer, fd), SA2A_OK);
    sa2a_close(&fd);
}

static bool try_write(const uint64_t *body, size_t len)
{
    const uint8_t *bytes = (const uint8_t *)body;
    if (!sa2a_ring_has_room(&writer) ||
        (len > SA2A_INLINE_MAX && !sa2a_ring_takes_long(&writer, bytes, len)))
        return false;
    sa2a_ring_write(&writer, &(sa2a_record_t){.ordinal = len}, bytes, len);
    return true;
}

static void read_back(const uint64_t *body, size_t len)
{
    size_t head_len;
    const uint8_t *head = sa2a_ring_peek(&reader, &head_len);
    cr_assert_not_null(head);
    cr_assert_eq(head_len, sizeof(sa2a_record_t) + len);
    cr_assert_eq(memcmp(head + sizeof(sa2a_record_t), body, len), 0);
    sa2a_ring_advance(&reader, head_len);
}

Test(ring, no_body_passes_for_a_stamp, .init = open_ring)
{
    unsigned seed = 1;
    int n_declined = 0, n_long = 0;
    for (int i = 0; i < 4000; i++) {
        /* Each body is full of the stamp of some slot, of this lap or one of the next two. */
        uint64_t body[WORDS];
        uint64_t ahead = (uint64_t)(rand_r(&seed) % 3) * SA2A_RING_SLOTS;
        ahead += (uint64_t)(rand_r(&seed) % 10);
        for (size_t word = 0; word < WORDS; word++)
            body[word] = sa2a_ring_stamp(writer.position + ahead) | sizeof(sa2a_record_t);
        size_t len = (size_t)(rand_r(&seed) % (WORDS + 1)) * sizeof(uint64_t);
        if (try_write(body, len)) {
            read_back(body, len);
            n_long += len > SA2A_INLINE_MAX;
        } else {
            n_declined++;
        }
        cr_assert_null(sa2a_ring_peek(&reader, &(size_t){0}));
    }
    cr_assert_gt(n_declined, 100);
    cr_assert_gt(n_long, 2000);
}

Test(ring, long_heads_leave_room_for_short_ones, .init = open_ring)
{
    const uint64_t body[WORDS] = {1, [WORDS - 1] = 2};
    for (int lap = 0; lap < 20; lap++) {
        int n_long = 0, n_short = 0;
        while (try_write(body, sizeof(body)))
            n_long++;
        while (try_write(body, 8))
            n_short++;
        cr_assert_geq(n_long, 3);
        cr_assert_geq(n_short, SA2A_RING_SLOTS / 3);
        while (n_long-- > 0)
            read_back(body, sizeof(body));
        while (n_short-- > 0)
            read_back(body, 8);
    }
}
