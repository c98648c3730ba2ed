/* A postbox loses no chunk as it passes between its owner and other threads. */
#include "coll/postbox.h"

#include <criterion/criterion.h>
#include <sched.h>
#include <stdlib.h>

enum { N_HANDOVERS = 300, ROOM = 64 * 1024 };

static sa2a_postboxes_t postboxes;
static sa2a_postbox_t postbox;
static uint64_t words[ROOM / sizeof(uint64_t)];

/* It stands for the engine's lock, and guards the two variables after it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t n_taken;
static int n_handovers;

static void start(void)
{
    sa2a_postboxes_init(&postboxes);
}

static bool can_bias(void)
{
    return sa2a_thread_id() != 0 && sa2a_fence_all_prepare();
}

/* Closes the postbox, and checks that its chunks are the numbers that come next. */
static void take(void)
{
    sa2a_postbox_close(&postbox, &postboxes);
    sa2a_frame_reader_t reader = {postbox.frame.base, postbox.frame.used, .alignment = 8,
                                  .left = postbox.frame.count};
    for (sa2a_chunk_t view; reader.left > 0; n_taken++) {
        if (!sa2a_frame_read(&reader, &view, 1, sizeof(view), &(size_t){0}) ||
            *(const uint64_t *)view.data != n_taken)
            abort();
    }
    postbox.frame = SA2A_NO_FRAME;
}

static bool try_insert(uint64_t number, bool opens)
{
    sa2a_gather_t chunk = {NULL, 0, &(sa2a_segment_t){&number, sizeof(number)}, 1, sizeof(number)};
    if (!opens)
        return sa2a_postbox_try_append(&postbox, &chunk);
    take();
    postbox.frame = (sa2a_frame_t){(uint8_t *)words, .room = ROOM};
    sa2a_postbox_open(&postbox, &postboxes, &chunk, 8);
    return true;
}

static void *take_often(void *arg)
{
    for (bool done = false; !done; sched_yield()) {
        pthread_mutex_lock(&mutex);
        n_handovers += sa2a_postbox_mode(&postbox) != SA2A_POSTBOX_CLOSED;
        take();
        done = n_handovers == N_HANDOVERS;
        pthread_mutex_unlock(&mutex);
    }
    return arg;
}

Test(postbox, another_thread_can_take_it_while_its_owner_inserts, .init = start)
{
    pthread_t thread;
    uint64_t n_inserted = 0;
    cr_assert_eq(pthread_create(&thread, NULL, take_often, NULL), 0);
    for (bool done = false; !done; n_inserted++) {
        if (try_insert(n_inserted, false))
            continue;
        pthread_mutex_lock(&mutex);
        postboxes.chunks_until_bias = !can_bias();
        try_insert(n_inserted, true);
        done = n_handovers == N_HANDOVERS;
        pthread_mutex_unlock(&mutex);
    }
    pthread_join(thread, NULL);
    take();
    cr_assert_eq(n_taken, n_inserted);
}

static void *insert_second(void *arg)
{
    if (!try_insert(1, false))
        try_insert(1, true);
    return arg;
}

Test(postbox, it_has_a_lock_for_a_while_after_another_thread_has_needed_it, .init = start)
{
    sa2a_postbox_mode_t usual = can_bias() ? SA2A_POSTBOX_BIASED : SA2A_POSTBOX_SHARED;
    try_insert(0, true);
    cr_assert_eq(sa2a_postbox_mode(&postbox), usual);

    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, insert_second, NULL), 0);
    pthread_join(thread, NULL);
    try_insert(2, true);
    cr_assert_eq(sa2a_postbox_mode(&postbox), SA2A_POSTBOX_SHARED);

    for (uint64_t number = 3; number < ROOM; number++) {
        if (!try_insert(number, false))
            try_insert(number, true);
    }
    cr_assert_eq(sa2a_postbox_mode(&postbox), usual);
    take();
    cr_assert_eq(n_taken, ROOM);
}
