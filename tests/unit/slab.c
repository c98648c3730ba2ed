/* What another process can and cannot do with a slab that is shared with it. */
#include "memory/slab.h"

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
