/* Open addressing with linear probing. A slot holds an entry's offset above 16 bits of its hash,
 * which settle most mismatches with no look at the entry. */
#include "table.h"

#include "fail.h"

#include <stdlib.h>

enum { MIN_SLOTS = 1024, TAG_BITS = 16, TAG_MASK = (1 << TAG_BITS) - 1 };

typedef struct entry {
    uint64_t count;
    uint64_t len;
    char bytes[];
} entry_t;

static size_t entry_size(size_t len)
{
    return sizeof(entry_t) + (len + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static entry_t *entry_at(const table_t *table, size_t offset)
{
    return (void *)(table->entries + offset);
}

/* Never 0, which marks a free slot. */
static uint64_t tag_of(uint64_t hash)
{
    return (hash >> 32 & TAG_MASK) | 1;
}

/* Returns the word's slot, or the free one where it belongs. */
static inline uint64_t *find_slot(const table_t *table, word_t word, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        uint64_t *slot = &table->slots[i & (table->n_slots - 1)];
        if (*slot == 0)
            return slot;
        if ((*slot & TAG_MASK) != tag_of(hash))
            continue;
        const entry_t *entry = entry_at(table, *slot >> TAG_BITS);
        if (entry->len == word.len && memcmp(entry->bytes, word.bytes, word.len) == 0)
            return slot;
    }
}

static void grow_slots(table_t *table)
{
    free(table->slots);
    table->n_slots = table->n_slots ? 2 * table->n_slots : MIN_SLOTS;
    table->slots = must_allocate(table->n_slots, sizeof(*table->slots));
    word_t word;
    for (size_t offset = 0, next = 0; table_next(table, &next, &word); offset = next) {
        uint64_t hash = word_hash(word);
        *find_slot(table, word, hash) = (uint64_t)offset << TAG_BITS | tag_of(hash);
    }
}

/* Returns the new entry's offset. */
static uint64_t append_entry(table_t *table, word_t word)
{
    size_t offset = table->entries_len;
    table->entries_len += entry_size(word.len);
    if (table->entries_len > table->entries_capacity) {
        table->entries_capacity = 2 * table->entries_len;
        table->entries = must_resize(table->entries, table->entries_capacity, 1);
    }
    entry_t *entry = entry_at(table, offset);
    entry->count = 0;
    entry->len = word.len;
    memcpy(entry->bytes, word.bytes, word.len);
    table->n_distinct++;
    return offset;
}

void table_add(table_t *table, const word_t *words, size_t n)
{
    if (4 * (table->n_distinct + n) > 3 * table->n_slots)
        grow_slots(table);

    /* The first two loops only ask for the slots and the entries that the third will touch. */
    uint64_t hashes[TABLE_MAX_ADD];
    for (size_t i = 0; i < n; i++) {
        hashes[i] = word_hash(words[i]);
        __builtin_prefetch(&table->slots[hashes[i] & (table->n_slots - 1)]);
    }
    for (size_t i = 0; i < n && table->entries; i++)
        __builtin_prefetch(
            entry_at(table, table->slots[hashes[i] & (table->n_slots - 1)] >> TAG_BITS));
    for (size_t i = 0; i < n; i++) {
        uint64_t *slot = find_slot(table, words[i], hashes[i]);
        if (*slot == 0)
            *slot = append_entry(table, words[i]) << TAG_BITS | tag_of(hashes[i]);
        entry_at(table, *slot >> TAG_BITS)->count += words[i].count;
        table->n_words += words[i].count;
    }
}

bool table_next(const table_t *table, size_t *cursor_p, word_t *word)
{
    if (*cursor_p == table->entries_len)
        return false;
    const entry_t *entry = entry_at(table, *cursor_p);
    *word = (word_t){entry->bytes, entry->len, entry->count};
    *cursor_p += entry_size(entry->len);
    return true;
}

void table_free(table_t *table)
{
    free(table->slots);
    free(table->entries);
}
