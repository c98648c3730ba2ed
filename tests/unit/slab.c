/* What another process can and cannot do with a slab that is shared with it. */
#include "memory/slab.h"
#include "support/skip.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (64 * SA2A_KIB)

Test(slab, an_import_sees_the_owners_writes_and_outlives_it)
{
    sa2a_slab_t *own, *imported;
    cr_assert_eq(sa2a_slab_create(SIZE, true, &own), SA2A_OK);
    cr_assert_eq(sa2a_slab_import(own->fd, SIZE, &imported), SA2A_OK);
    own->base[SIZE - 1] = 42;
    sa2a_slab_unref(own);
    cr_assert_eq(imported->base[SIZE - 1], 42);
    sa2a_slab_unref(imported);
}

static size_t count_mapped_bytes(const sa2a_slab_t *slab)
{
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    size_t page = sa2a_page_up(1), bytes = 0;
    for (size_t at = 0; at < slab->size; at += page) {
        uint64_t entry;
        off_t offset = (off_t)((uintptr_t)(slab->base + at) / page * sizeof(entry));
        if (pread(pagemap, &entry, sizeof(entry), offset) != sizeof(entry))
            skip_test(SKIP_NO_PLATFORM, "/proc/self/pagemap cannot be read");
        bytes += entry >> 63 ? page : 0;
    }
    close(pagemap);
    return bytes;
}

Test(slab, a_reader_of_one_byte_is_not_charged_a_huge_page)
{
    sa2a_slab_t *own, *imported;
    cr_assert_eq(sa2a_slab_create(4 * SA2A_HUGE_PAGE, true, &own), SA2A_OK);
    sa2a_slab_supply(own, own->base, own->size);
    own->base[own->size / 2] = 42;
    cr_assert_eq(sa2a_slab_import(own->fd, own->size, &imported), SA2A_OK);
    cr_assert_neq((uintptr_t)imported->base % SA2A_HUGE_PAGE, 0);
    cr_assert_eq(imported->base[own->size / 2], 42);
    cr_assert_leq(count_mapped_bytes(imported), SA2A_HUGE_PAGE / 8);
    sa2a_slab_unref(imported);
    sa2a_slab_unref(own);
}

Test(slab, a_readers_descriptor_cannot_change_it)
{
    sa2a_slab_t *slab;
    int fd;
    cr_assert_eq(sa2a_slab_create(SIZE, true, &slab), SA2A_OK);
    cr_assert_neq(ftruncate(slab->fd, 0), 0);
    cr_assert_eq(sa2a_slab_export(slab, 1, &fd), SA2A_OK);
    cr_assert_neq(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE), 0);
    cr_assert_eq(pwrite(fd, "x", 1, 0), -1);
    cr_assert_eq(mmap(NULL, SIZE, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);

    cr_assert(sa2a_slab_is_mapped_by(slab, 1));
    cr_assert_not(sa2a_slab_is_mapped_by(slab, 2));
    close(fd);
    cr_assert_not(sa2a_slab_is_mapped_by(slab, 1));
    sa2a_slab_unref(slab);
}

Test(slab, a_file_that_is_unsealed_or_of_another_size_is_not_mapped)
{
    sa2a_slab_t *slab, *imported;
    int unsealed = memfd_create("unsealed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    cr_assert_eq(ftruncate(unsealed, SIZE), 0);
    cr_assert_eq(sa2a_slab_import(unsealed, SIZE, &imported), SA2A_ERR_SYSTEM);
    close(unsealed);

    cr_assert_eq(sa2a_slab_create(SIZE, true, &slab), SA2A_OK);
    cr_assert_eq(sa2a_slab_import(slab->fd, 2 * SIZE, &imported), SA2A_ERR_SYSTEM);
    sa2a_slab_unref(slab);
}
