/* Structs that lead with their size, so that programs and the library can differ in age. */
#include "api/handles.h"

/* No struct will grow this large; a size that is must be garbage. */
#define LARGEST_STRUCT ((size_t)4096)

static sa2a_status_t size_of(const void *user_struct, const char *name, size_t *size_p)
{
    memcpy(size_p, user_struct, sizeof(*size_p));
    if (*size_p < sizeof(size_t) || *size_p > LARGEST_STRUCT || *size_p % sizeof(size_t) != 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "struct_size is %zu; set it to sizeof(%s)", *size_p,
                         name);
    return SA2A_OK;
}

sa2a_status_t sa2a_struct_read(const void *from, void *to, size_t size, const char *name)
{
    size_t given;
    sa2a_status_t status = size_of(from, name, &given);
    if (status != SA2A_OK)
        return status;
    if (SA2A_LIKELY(given == size)) {
        memcpy(to, from, size);
        return SA2A_OK;
    }
    memcpy(to, from, sa2a_min(given, size));
    if (given < size)
        memset((uint8_t *)to + given, 0, size - given);
    for (size_t i = size; i < given; i++) {
        if (((const uint8_t *)from)[i] != 0)
            return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "%s sets a field that sa2a %s does not know",
                             name, sa2a_version());
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_struct_write(const void *from, size_t size, void *to, const char *name)
{
    size_t given;
    sa2a_status_t status = size_of(to, name, &given);
    if (status != SA2A_OK)
        return status;
    memset(to, 0, given);
    memcpy(to, from, sa2a_min(given, size));
    memcpy(to, &given, sizeof(given));
    return SA2A_OK;
}
