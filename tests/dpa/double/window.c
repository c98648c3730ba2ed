/* The DPA's view of host memory: a copy, which only the fences bring up to date. Both go a line at
 * a time, in the worst order: the indexes, which lie lowest, are written first and read last. */
#include "dpa/double/state.h"

#include <stdlib.h>
#include <string.h>

enum { LINE = 64 };

bool double_window_is_dirty(const window_t *window)
{
    return window->view != NULL && memcmp(window->view, window->clean, window->len) != 0;
}

static void copy_line(void *to, const void *from)
{
    /* By words, so that the other side never sees half of an index. */
    for (size_t i = 0; i < LINE / sizeof(uint32_t); i++)
        ((volatile uint32_t *)to)[i] = ((const volatile uint32_t *)from)[i];
    atomic_thread_fence(memory_order_acq_rel); /* this line, before the next */
}

uintptr_t doca_dpa_dev_mmap_get_external_ptr(uint32_t key, uint64_t address)
{
    window_t *window = &double_device_call()->window;
    size_t len;
    uint8_t *host = double_map_range(key, &len);
    if (window->view == NULL) {
        CHECK_THAT((uintptr_t)host % LINE == 0 && len % LINE == 0, "a window is not aligned");
        uint8_t *copies = aligned_alloc(LINE, 2 * len);
        CHECK(copies != NULL);
        *window = (window_t){host, memset(copies, 0, 2 * len), copies + len, len};
    }
    CHECK_THAT(host == window->host && address - (uintptr_t)host < len,
               "the double has one window");
    return (uintptr_t)window->view + (address - (uintptr_t)host);
}

void __dpa_thread_window_read_inv(void)
{
    struct doca_dpa *dpa = double_device_call();
    window_t *window = &dpa->window;
    double_require(!double_window_is_dirty(window), "an invalidation that drops stores");
    dpa->refreshed = true;
    for (size_t end = window->len; end > 0; end -= LINE) {
        size_t at = end - LINE;
        if (memcmp(window->view + at, window->host + at, LINE) != 0) {
            double_moment();
            copy_line(window->view + at, window->host + at);
        }
        atomic_thread_fence(memory_order_acquire); /* this line, before the next */
    }
    if (window->view != NULL)
        memcpy(window->clean, window->view, window->len);
}

void __dpa_thread_window_writeback(void)
{
    window_t *window = &double_device_call()->window;
    for (size_t at = 0; at < window->len; at += LINE) {
        if (memcmp(window->view + at, window->clean + at, LINE) == 0)
            continue;
        copy_line(window->host + at, window->view + at);
        copy_line(window->clean + at, window->view + at);
        double_moment();
    }
}
