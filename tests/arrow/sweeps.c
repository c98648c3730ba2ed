/* Blocks that are large enough to go by groups and to bypass the cache, with each set of kernels.
 */
#include "arrow/block.h"
#include "arrow/sample.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { LINE = SA2A_CACHE_LINE_BYTES, N_ROWS = 140000 };

/* Scatters over bytes that all have the value `filler`, and returns those. */
static uint8_t *scatter(const sa2a_block_plan_t *plan, int filler, size_t *len_p)
{
    size_t len = 0;
    for (uint32_t p = 0; p < plan->n_pieces; p++)
        len += plan->chunks[p].len;
    uint8_t *bytes = aligned_alloc(LINE, sa2a_piece_pad(len, LINE)), *next = bytes;
    cr_assert_not_null(bytes);
    memset(bytes, filler, len);
    for (uint32_t p = 0; p < plan->n_pieces; next += plan->chunks[p++].len)
        plan->chunks[p].data = next;
    sa2a_block_scatter(plan);
    *len_p = len;
    return bytes;
}

static void check_rows(const sa2a_block_plan_t *plan, const struct ArrowSchema *schema,
                       const struct ArrowArray *batch)
{
    const char *key = "key";
    uint32_t n_partitions = plan->table->n_partitions;
    uint64_t *hashes = calloc(N_ROWS, sizeof(*hashes));
    struct ArrowArray *pieces = calloc(n_partitions, sizeof(*pieces));
    int64_t *next = calloc(n_partitions, sizeof(*next)), n_rows = 0, n_wrong = 0;
    cr_assert(hashes != NULL && pieces != NULL && next != NULL);
    cr_assert_eq(sa2a_arrow_hash(schema, batch, &key, 1, hashes), SA2A_OK);
    for (const sa2a_shuffle_chunk_t *chunk = plan->chunks; chunk < plan->chunks + plan->n_pieces;
         chunk++) {
        sa2a_piece_t piece = {.chunk = {.data = chunk->data, .len = chunk->len}};
        if (sa2a_piece_wrap(plan->table->schema, piece, &pieces[chunk->partition]) == SA2A_OK)
            n_rows += pieces[chunk->partition].length;
    }
    cr_assert_eq(n_rows, N_ROWS);
    for (int64_t i = 0; i < N_ROWS; i++) {
        uint32_t p = sa2a_arrow_partition_of(hashes[i], n_partitions);
        n_wrong += next[p] == pieces[p].length ||
                   sample_digest(schema, &pieces[p], next[p]++) != sample_digest(schema, batch, i);
    }
    cr_assert_eq(n_wrong, 0);
    for (uint32_t p = 0; p < n_partitions; p++) {
        if (pieces[p].release != NULL)
            pieces[p].release(&pieces[p]);
    }
    free(hashes);
    free(pieces);
    free(next);
}

/* Every set must write every byte, and the same ones. */
static void check_block(sa2a_table_t table, const struct ArrowSchema *schema,
                        const struct ArrowArray *batch, bool by_groups)
{
    uint8_t *expected = NULL;
    for (size_t i = 0; (table.kernels = sa2a_kernels(i)) != NULL; i++) {
        sa2a_block_plan_t plan;
        size_t len;
        cr_assert_eq(sa2a_block_plan(&table, batch, (sa2a_block_t){0, N_ROWS, 0, N_ROWS}, &plan),
                     SA2A_OK);
        cr_assert_eq(plan.groups.scratch != NULL, by_groups);
        cr_assert_eq(plan.tails != NULL, table.aligns_lines);
        if (i == 0) {
            expected = scatter(&plan, 0, &len);
            check_rows(&plan, schema, batch);
        }
        uint8_t *bytes = scatter(&plan, 0xff, &len);
        cr_assert(memcmp(bytes, expected, len) == 0, "%s", table.kernels->name);
        free(bytes);
        sa2a_block_plan_free(&plan);
    }
    free(expected);
}

/* Gives a string column lengths from `shortest` to `longest`, with `data` for their bytes. */
static void set_strings(struct ArrowArray *array, void *offsets, size_t width, int64_t shortest,
                        int64_t longest, const void *data)
{
    sample_t sample = {0};
    for (int64_t i = 0, end = 3; i <= array->offset + array->length; i++) {
        sa2a_store(offsets, width, (size_t)i, end);
        end += shortest + (int64_t)sample_draw(&sample, (uint64_t)(longest - shortest + 1));
    }
    array->buffers[1] = offsets;
    array->buffers[2] = data;
}

Test(sweeps, keep_every_row_with_few_pieces_and_with_many, .timeout = 120)
{
    static const char *const formats[] = {"l", "d:76,2,256", "z", "Z", "Z", "w:3",
                                          "i", "Z",          "Z", "z", "z"},
                             *const key = "key";
    static int64_t offsets[7][N_ROWS + 32];
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_schema(&sample, SA2A_COUNT_OF(formats));
    for (size_t i = 1; i < SA2A_COUNT_OF(formats); i++) {
        schema->children[i] = sample_key_schema(&sample, formats[i])->children[0];
        schema->children[i]->name = "payload";
    }
    struct ArrowArray *batch = sample_batch(&sample, schema, N_ROWS);
    const void *noise = batch->children[1]->buffers[1];
    set_strings(batch->children[2], offsets[0], 4, 0, 31, noise);
    set_strings(batch->children[3], offsets[1], 8, 9, 20, noise);
    set_strings(batch->children[4], offsets[2], 8, 21, 21, noise);
    /* Strings that are copied 16 and 64 bytes at a time, and some that are longer than that. */
    static uint8_t long_noise[100 * (N_ROWS + 32)];
    for (size_t i = 0; i < sizeof(long_noise); i++)
        long_noise[i] = (uint8_t)(i % 251);
    set_strings(batch->children[7], offsets[3], 8, 0, 15, long_noise);
    set_strings(batch->children[8], offsets[4], 8, 0, 63, long_noise);
    set_strings(batch->children[9], offsets[5], 4, 0, 99, long_noise);
    set_strings(batch->children[10], offsets[6], 4, 16, 16, long_noise);

    sa2a_table_t table = {0};
    cr_assert_eq(sa2a_schema_import(schema, &table.schema), SA2A_OK);
    cr_assert_eq(sa2a_keys_create(table.schema, &key, 1, false, &table.keys), SA2A_OK);
    for (int i = 0; i < 5; i++) {
        table.n_partitions = i < 2 ? 37 : i < 4 ? 1100 : 20000;
        table.aligns_lines = i % 2 == 1;
        check_block(table, schema, batch, i >= 2);
    }
    free(table.keys);
    sa2a_schema_unref(table.schema);
    sample_free(&sample);
}
