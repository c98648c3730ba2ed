#include "comm/ucx/imports.h"

#include "util/base.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void (*function_t)(void);

typedef struct replacement {
    const char *name;
    function_t function;
} replacement_t;

/* What is needed of a loaded library. */
typedef struct image {
    uintptr_t base;
    uintptr_t sealed_from, sealed_to; /* the pages that were made read-only after relocation */
    uintptr_t tags[DT_NUM];
} image_t;

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

/* The loader leaves some addresses relative to the library, and which ones varies. */
static void *locate(const image_t *image, uintptr_t address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives addresses as numbers */
    return (void *)(address < image->base ? image->base + address : address);
}

static void store(const image_t *image, uintptr_t slot, function_t function)
{
    bool sealed = slot >= image->sealed_from && slot < image->sealed_to;
    void *page = locate(image, page_of(slot));
    if (sealed && mprotect(page, sizeof(function), PROT_READ | PROT_WRITE) != 0)
        return;
    *(_Atomic function_t *)locate(image, slot) = function; /* UCX may be in use by an MPI */
    if (sealed)
        mprotect(page, sizeof(function), PROT_READ);
}

static void redirect(const image_t *image, int table_tag, int size_tag,
                     const replacement_t *replacement)
{
    const Elf64_Rela *table = locate(image, image->tags[table_tag]);
    const Elf64_Sym *symbols = locate(image, image->tags[DT_SYMTAB]);
    const char *names = locate(image, image->tags[DT_STRTAB]);
    for (size_t i = 0; i < image->tags[size_tag] / sizeof(*table); i++) {
        const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
        if (strcmp(name, replacement->name) == 0)
            store(image, image->base + table[i].r_offset, replacement->function);
    }
}

static void read_segment(image_t *image, const Elf64_Phdr *segment)
{
    uintptr_t start = image->base + segment->p_vaddr;
    if (segment->p_type == PT_GNU_RELRO) {
        image->sealed_from = page_of(start);
        image->sealed_to = page_of(start + segment->p_memsz);
    } else if (segment->p_type == PT_DYNAMIC) {
        for (const Elf64_Dyn *entry = locate(image, start); entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
                image->tags[entry->d_tag] = entry->d_un.d_val;
        }
    }
}

static int visit(struct dl_phdr_info *library, size_t size, void *replacement)
{
    static const char *const parts[] = {"/libucs.so", "/libuct.so", "/libucp.so"};
    (void)size;
    for (size_t i = 0; i < SA2A_COUNT_OF(parts); i++) {
        if (strstr(library->dlpi_name, parts[i]) == NULL)
            continue;
        image_t image = {.base = library->dlpi_addr};
        for (size_t k = 0; k < library->dlpi_phnum; k++)
            read_segment(&image, &library->dlpi_phdr[k]);
        redirect(&image, DT_JMPREL, DT_PLTRELSZ, replacement);
        redirect(&image, DT_RELA, DT_RELASZ, replacement);
    }
    return 0;
}

void sa2a_ucx_redirect(const char *name, function_t function)
{
    dl_iterate_phdr(visit, &(replacement_t){name, function});
}
