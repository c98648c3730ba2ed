/* A program that sa2a's inline calls must not stop from compiling, as C or as C++. */
#include <sa2a/sa2a.h>

#ifdef _STRING_H
#error "sa2a.h declares names that a program may have taken for itself, such as index"
#endif

#include <sa2a/arrow.h>
#include <sa2a/items.h>
#include <sa2a/plan.h>
#include <sa2a/team.h>

sa2a_status_t reserve_with_short_metadata(sa2a_writer_t *writer, size_t meta_len, void **data_p);
sa2a_status_t reserve_with_short_metadata(sa2a_writer_t *writer, size_t meta_len, void **data_p)
{
    const char meta[4] = "abc";
    return sa2a_writer_reserve(writer, meta, meta_len, 8, data_p);
}

sa2a_status_t insert_short_objects(sa2a_exchange_t *ex, size_t meta_len, size_t len);
sa2a_status_t insert_short_objects(sa2a_exchange_t *ex, size_t meta_len, size_t len)
{
    const char bytes[4] = "abc";
    sa2a_insert(ex, 0, NULL, 0, NULL, 0);
    sa2a_insert(ex, 0, bytes, SIZE_MAX, bytes, SIZE_MAX);
    sa2a_insert(ex, 0, bytes, 3, bytes, 4);
    return sa2a_insert(ex, 0, bytes, meta_len, bytes, len);
}

sa2a_status_t insert_without_metadata(sa2a_exchange_t *ex, size_t meta_len, uint64_t word);
sa2a_status_t insert_without_metadata(sa2a_exchange_t *ex, size_t meta_len, uint64_t word)
{
    return sa2a_insert(ex, 0, NULL, meta_len, &word, sizeof(word));
}

#ifdef __x86_64__
__attribute__((target("arch=haswell"))) sa2a_status_t commit_on_haswell(sa2a_writer_t *writer);
__attribute__((target("arch=haswell"))) sa2a_status_t commit_on_haswell(sa2a_writer_t *writer)
{
    return sa2a_writer_commit(writer, 8);
}
#endif
