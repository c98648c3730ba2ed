#include "shuffle/lineitem.h"

#include "job.h"
#include "random.h"

#include <stdlib.h>
#include <string.h>

enum { DAY_S = 86400, FIRST_DAY = 8036, LAST_DAY = 10561 };

/* A column has numbers from `min` to `max`, or strings of those lengths, or one of `choices`. */
static const struct column {
    const char *name, *format;
    uint64_t min, max;
    const char *choices[7];
} columns[LINEITEM_COLUMNS] = {
    {"l_orderkey", "l", 1, 6000000},
    {"l_partkey", "l", 1, 200000},
    {"l_suppkey", "l", 1, 10000},
    {"l_linenumber", "i", 1, 7},
    {"l_quantity", "g", 1, 50},
    {"l_extendedprice", "g", 900, 105000},
    {"l_discount", "g", 0, 10},
    {"l_tax", "g", 0, 8},
    {"l_returnflag", "U", 0, 2, {"A", "N", "R"}},
    {"l_linestatus", "U", 0, 1, {"F", "O"}},
    {"l_shipdate", "tss:", FIRST_DAY, LAST_DAY},
    {"l_commitdate", "tss:", FIRST_DAY, LAST_DAY},
    {"l_receiptdate", "tss:", FIRST_DAY, LAST_DAY},
    {"l_shipinstruct", "U", 0, 3, {"DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"}},
    {"l_shipmode", "U", 0, 6, {"REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"}},
    {"l_comment", "U", 10, 43},
};

enum { MAX_STRING = 48 };

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array)
{
    array->release = NULL;
}

void lineitem_describe(lineitem_schema_t *schema)
{
    schema->root = (struct ArrowSchema){.format = "+s",
                                        .n_children = LINEITEM_COLUMNS,
                                        .children = schema->children,
                                        .release = release_schema};
    for (int c = 0; c < LINEITEM_COLUMNS; c++) {
        schema->columns[c] = (struct ArrowSchema){
            .format = columns[c].format, .name = columns[c].name, .release = release_schema};
        schema->children[c] = &schema->columns[c];
    }
}

static uint64_t draw(const struct column *column, uint64_t *seed)
{
    return column->min + random_next(seed) % (column->max - column->min + 1);
}

static size_t width_of(const struct column *column)
{
    return column->format[0] == 'i' ? 4 : 8;
}

static void fill_numbers(const struct column *column, size_t n_rows, uint64_t *seed, void *values)
{
    for (size_t i = 0; i < n_rows; i++) {
        uint64_t value = draw(column, seed);
        if (column->format[0] == 'g')
            ((double *)values)[i] = (double)value;
        else if (column->format[0] == 'i')
            ((uint32_t *)values)[i] = (uint32_t)value;
        else
            ((uint64_t *)values)[i] = column->format[0] == 't' ? value * DAY_S : value;
    }
}

static size_t fill_strings(const struct column *column, size_t n_rows, uint64_t *seed,
                           uint64_t *offsets, char *data)
{
    for (size_t i = 0; i < n_rows; i++) {
        uint64_t value = draw(column, seed), letters[MAX_STRING / 8];
        const char *choice = column->choices[0] != NULL ? column->choices[value] : NULL;
        for (size_t k = 0; choice == NULL && k < MAX_STRING / 8; k++)
            letters[k] = (random_next(seed) & 0x0f0f0f0f0f0f0f0f) + 0x6161616161616161;
        char *to = data + offsets[i];
        char *end = choice != NULL ? stpcpy(to, choice) : mempcpy(to, letters, value);
        offsets[i + 1] = (uint64_t)(end - data);
    }
    return offsets[n_rows];
}

void lineitem_fill(lineitem_t *batch, size_t n_rows, uint64_t seed)
{
    static const void *no_validity[1];
    *batch = (lineitem_t){.root = {.length = (int64_t)n_rows,
                                   .n_buffers = 1,
                                   .n_children = LINEITEM_COLUMNS,
                                   .buffers = no_validity,
                                   .children = batch->children,
                                   .release = release_array}};
    seed = random_next(&seed);
    for (int c = 0; c < LINEITEM_COLUMNS; c++) {
        bool strings = columns[c].format[0] == 'U';
        batch->lens[c][1] = (n_rows + strings) * width_of(&columns[c]);
        void *values = batch->buffers[c][1] = job_calloc(batch->lens[c][1], 1);
        if (strings) {
            char *data = batch->buffers[c][2] = job_calloc(n_rows, MAX_STRING);
            batch->lens[c][2] = fill_strings(&columns[c], n_rows, &seed, values, data);
        } else {
            fill_numbers(&columns[c], n_rows, &seed, values);
        }
        batch->pointers[c][1] = values;
        batch->pointers[c][2] = batch->buffers[c][2];
        batch->columns[c] = (struct ArrowArray){.length = (int64_t)n_rows,
                                                .n_buffers = 2 + strings,
                                                .buffers = batch->pointers[c],
                                                .release = release_array};
        batch->children[c] = &batch->columns[c];
    }
}

void lineitem_free(lineitem_t *batch)
{
    for (int c = 0; c < LINEITEM_COLUMNS; c++) {
        free(batch->buffers[c][1]);
        free(batch->buffers[c][2]);
    }
}

uint64_t lineitem_checksum(const struct ArrowArray *batch)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < (size_t)batch->length; i++) {
        uint64_t hash = 0;
        for (int c = 0; c < LINEITEM_COLUMNS; c++) {
            const void **buffers = batch->children[c]->buffers;
            const uint64_t *words = buffers[1];
            hash = random_next(&hash);
            if (columns[c].format[0] != 'U')
                hash += width_of(&columns[c]) == 4 ? ((const uint32_t *)buffers[1])[i] : words[i];
            else
                for (uint64_t at = words[i]; at < words[i + 1]; at++)
                    hash = hash * 33 + ((const uint8_t *)buffers[2])[at];
        }
        sum += random_next(&hash);
    }
    return sum;
}
