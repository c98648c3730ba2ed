/* The pieces of a table. The start of the input chooses a schema and a batch, which every set of
 * kernels scatters, and whose rows must come out as they went in. The rest damages the first piece,
 * which must then be refused or be safe to read in full. */
#include "arrow/block.h"
#include "arrow/sample.h"
#include "fuzz.h"

enum { N_CHOICES = 12, MAX_READS = 4096 };

static sa2a_status_t wrap(const sa2a_table_t *table, const void *data, size_t len,
                          struct ArrowArray *batch)
{
    sa2a_piece_t piece = {.chunk = {.data = data, .len = len}, .source = 1};
    return sa2a_piece_wrap(table->schema, piece, batch);
}

/* An array that has no buffers can be of any length, and would take for ever to read. */
static bool is_short(const struct ArrowArray *array)
{
    bool result = array->length <= MAX_READS && (!array->dictionary || is_short(array->dictionary));
    for (int64_t i = 0; i < array->n_children; i++)
        result = result && is_short(array->children[i]);
    return result;
}

static void damage(const sa2a_table_t *table, const struct ArrowSchema *schema,
                   const sa2a_shuffle_chunk_t *chunk, input_t input)
{
    size_t len = input_u8(&input) % 8 == 0 ? input_u16(&input) % chunk->len + 1 : chunk->len;
    uint8_t *bytes = input_isolate(&(input_t){chunk->data, len}, len);
    while (input.size > 0) {
        size_t at = input_u16(&input) % len;
        bytes[at] = input_u8(&input);
    }
    struct ArrowArray batch;
    sa2a_status_t status = wrap(table, bytes, len, &batch);
    if (status == SA2A_OK) {
        for (int64_t i = is_short(&batch) ? 0 : batch.length; i < batch.length; i++)
            sample_digest(schema, &batch, i);
        batch.release(&batch);
    } else {
        REQUIRE(status == SA2A_ERR_PROTOCOL || status == SA2A_ERR_MISMATCH);
        REQUIRE(sa2a_last_error()->peer == 1);
    }
    free(bytes);
}

static void scatter(const sa2a_table_t *table, const struct ArrowSchema *schema,
                    const struct ArrowArray *batch, input_t input)
{
    sa2a_block_plan_t plan;
    sa2a_block_t block = {.n_rows = (uint32_t)batch->length, .max_pieces = table->n_partitions};
    REQUIRE(sa2a_block_plan(table, batch, block, &plan) == SA2A_OK);
    for (uint32_t p = 0; p < plan.n_pieces; p++)
        plan.chunks[p].data = input_isolate(&(input_t){input.data, 0}, plan.chunks[p].len);
    sa2a_block_scatter(&plan);
    damage(table, schema, &plan.chunks[0], input);

    const uint32_t *row = plan.columns[0].selection.rows;
    for (uint32_t p = 0; p < plan.n_pieces; p++) {
        struct ArrowArray piece;
        REQUIRE(wrap(table, plan.chunks[p].data, plan.chunks[p].len, &piece) == SA2A_OK);
        for (int64_t i = 0; i < piece.length; i++)
            REQUIRE(sample_digest(schema, &piece, i) == sample_digest(schema, batch, *row++));
        piece.release(&piece);
        free(plan.chunks[p].data);
    }
    REQUIRE(row == plan.columns[0].selection.rows + batch->length);
    sa2a_block_plan_free(&plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const key = "key";
    input_t input = {data, size};
    uint8_t choices[N_CHOICES];
    input_read(&input, choices, sizeof(choices));
    sample_t sample = {(uint64_t)input_u8(&input) << 32, choices, sizeof(choices)};
    sa2a_table_t table = {.n_partitions = 1 + input_u8(&input) % 3U};

    struct ArrowSchema *schema = sample_schema(&sample, 2);
    struct ArrowArray *batch = sample_batch(&sample, schema, 1 + input_u8(&input) % 24);
    REQUIRE(sa2a_schema_import(schema, &table.schema) == SA2A_OK);
    REQUIRE(sa2a_keys_create(table.schema, &key, 1, false, &table.keys) == SA2A_OK);
    REQUIRE(sa2a_schema_check(table.schema, batch) == SA2A_OK);
    for (size_t i = 0; (table.kernels = sa2a_kernels(i)) != NULL; i++)
        scatter(&table, schema, batch, input);
    free(table.keys);
    sa2a_schema_unref(table.schema);
    sample_free(&sample);
    return 0;
}
