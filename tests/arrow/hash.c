/* The hash is fixed. If a vector here fails, the code is wrong: users have stored data by it. */
#include "arrow/sample.h"
#include "support/check.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const key = "key";

static uint64_t hash_of(const char *format, const void *value)
{
    sample_t sample = {0};
    uint64_t hash;
    struct ArrowArray *batch = sample_key_batch(&sample, value, 1);
    if (value == NULL)
        batch->children[0]->n_buffers = 0;
    CHECK_OK(sa2a_arrow_hash(sample_key_schema(&sample, format), batch, &key, 1, &hash));
    sample_free(&sample);
    return hash;
}

#define I8(...) ((const int8_t[]){__VA_ARGS__})
#define I16(...) ((const int16_t[]){__VA_ARGS__})
#define I32(...) ((const int32_t[]){__VA_ARGS__})
#define I64(...) ((const int64_t[]){__VA_ARGS__})
#define F32(value) ((const float[]){value})
#define F64(value) ((const double[]){value})

/* Each row has a hash, and one value in several encodings. */
static const struct {
    uint64_t hash;
    struct {
        const char *format;
        const void *value;
    } forms[8];
} vectors[] = {
    {0xe220a8397b1dcdaf,
     {{"l", I64(0)}, {"g", F64(0.0)}, {"g", F64(-0.0)}, {"f", F32(-0.0F)}, {"b", I8(0)}}},
    {0x910a2dec89025cc1,
     {{"c", I8(1)}, {"L", I64(1)}, {"b", I8(1)}, {"e", I16(0x3c00)}, {"d:9,2,32", I32(100)}}},
    {0x2ccfeee504c680f8,
     {{"c", I8(-1)},
      {"s", I16(-1)},
      {"i", I32(-1)},
      {"l", I64(-1)},
      {"g", F64(-1)},
      {"d:76,1,256", I64(-10, -1, -1, -1)}}},
    {0x63cbe1e459320dd7, {{"L", I64(-1)}, {"d:38,0", I64(-1, 0)}}},
    {0x2049015cb3ec742b,
     {{"f", F32(1.5F)}, {"d:38,3", I64(1500, 0)}, {"tDm", I64(1500)}, {"ttm", I32(1500)}}},
    {0x643a911b7e74dbcf,
     {{"tdD", I32(1)},
      {"tdm", I64(86400000)},
      {"tss:", I64(86400)},
      {"tsn:UTC", I64(86400000000000)},
      {"d:5,-2,64", I64(864)}}},
    {0xcfb8bdc314d3002b, {{"n", NULL}}},
    {0x7535eefa0f85fb5f, {{"f", F32(NAN)}, {"g", I64(-1)}, {"e", I16(0x7c01)}}},
    {0x6beb4712af6184c4, {{"f", F32(INFINITY)}, {"e", I16(0x7c00)}}},
    {0x3fde781884cc0605, {{"f", F32(-INFINITY)}}},
    {0x59b0ed710b28abee, {{"w:0", ""}}},
    {0x3e4df6de21057658, {{"w:4", "sa2a"}}},
    {0xd6383c097c7c0f99, {{"tiM", I32(3)}, {"tin", I32(3, 0, 0, 0)}}},
    {0x2f7cccffec2ea151, {{"tiD", I32(2, 5)}, {"tin", I32(0, 2, 5000000, 0)}}},
};

Test(hash, is_pinned_for_every_encoding)
{
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        for (size_t k = 0; vectors[i].forms[k].format != NULL; k++) {
            uint64_t hash = hash_of(vectors[i].forms[k].format, vectors[i].forms[k].value);
            CHECK_THAT(hash == vectors[i].hash, "vector %zu as '%s' is %#" PRIx64, i,
                       vectors[i].forms[k].format, hash);
        }
    }
    CHECK_EQ(sa2a_arrow_partition_of(vectors[0].hash, 64), 56);
    CHECK_EQ(sa2a_arrow_partition_of(vectors[1].hash, 1000), 566);
}

/* XXH3 has a different algorithm for each range of lengths. */
Test(hash, is_pinned_for_strings_in_every_layout)
{
    static const struct {
        int32_t len;
        uint64_t hash;
    } strings[] = {{3, 0x76d0303315c77ef8},   {12, 0x9f361bb6befa8360},
                   {13, 0x973ef97a412d5ec4},  {100, 0x2dfeaa5d3ea1ebe9},
                   {200, 0xa9ddae96afda1095}, {2000, 0x1c69a33631b19f43}};
    static const char *const formats[] = {"u", "Z", "vu"};
    char text[2000];
    for (size_t i = 0; i < sizeof(text); i++)
        text[i] = (char)('a' + i % 26);

    sample_t sample = {0};
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        int32_t len = strings[i].len, view[4] = {len};
        memcpy(view + 1, text, len <= 12 ? (size_t)len : 4);
        const void *buffers[][4] = {
            {NULL, I32(0, len), text}, {NULL, I64(0, len), text}, {NULL, view, text, I64(len)}};
        for (size_t f = 0; f < COUNT_OF(formats); f++) {
            uint64_t hash;
            struct ArrowArray *batch = sample_key_batch(&sample, NULL, 1);
            batch->children[0]->buffers = buffers[f];
            batch->children[0]->n_buffers = formats[f][0] == 'v' ? 4 : 3;
            CHECK_OK(
                sa2a_arrow_hash(sample_key_schema(&sample, formats[f]), batch, &key, 1, &hash));
            CHECK_THAT(hash == strings[i].hash, "%d bytes as '%s' are %#" PRIx64, len, formats[f],
                       hash);
        }
    }
    sample_free(&sample);
}

Test(hash, is_pinned_for_two_keys)
{
    sample_t sample = {0};
    uint64_t hash;
    CHECK_OK(sa2a_arrow_hash(sample_key_schema(&sample, "l"), sample_key_batch(&sample, I64(1), 1),
                             (const char *[]){key, key}, 2, &hash));
    CHECK(hash == 0x86d6fd953217ae03);
    sample_free(&sample);
}

Test(hash, spreads_strided_keys)
{
    enum { N_PARTITIONS = 64, EACH = 256, N = N_PARTITIONS * EACH, SIX_DEVIATIONS = 96 };
    static uint64_t values[N], hashes[N];
    sample_t sample = {0};
    for (int shift = 0; shift < 50; shift++) {
        int counts[N_PARTITIONS] = {0};
        for (uint64_t i = 0; i < N; i++)
            values[i] = i * (shift == 1 ? 1000000 : UINT64_C(1) << shift);
        CHECK_OK(sa2a_arrow_hash(sample_key_schema(&sample, "l"),
                                 sample_key_batch(&sample, values, N), &key, 1, hashes));
        for (size_t i = 0; i < N; i++)
            counts[sa2a_arrow_partition_of(hashes[i], N_PARTITIONS)]++;
        for (size_t p = 0; p < N_PARTITIONS; p++)
            CHECK_LE(abs(counts[p] - EACH), SIX_DEVIATIONS);
    }
    sample_free(&sample);
}

static void expect_refusal(const struct ArrowSchema *schema, const struct ArrowArray *batch,
                           const char *name, sa2a_status_t status, const char *text)
{
    uint64_t hash;
    CHECK_STATUS(sa2a_arrow_hash(schema, batch, &name, 1, &hash), status);
    CHECK_HAS(sa2a_last_error()->text, text);
}

Test(hash, errors_name_the_column)
{
    static const char *const malformed[] = {"d:9",  "d:9,2,48", "w:",   "w:-1",
                                            "w:3,", "w:x",      "+us:1"};
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_key_schema(&sample, "l");
    struct ArrowArray *batch = sample_key_batch(&sample, I64(1), 1);

    expect_refusal(schema, batch, "other", SA2A_ERR_INVALID, "no column 'other'");
    expect_refusal(sample_key_schema(&sample, "+s"), batch, key, SA2A_ERR_UNSUPPORTED,
                   "column 'key' cannot be a key");
    expect_refusal(sample_key_schema(&sample, "q"), batch, key, SA2A_ERR_UNSUPPORTED,
                   "column 'key' has the unknown format 'q'");
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        expect_refusal(sample_key_schema(&sample, malformed[i]), batch, key, SA2A_ERR_INVALID,
                       "column 'key' has the malformed format");
    expect_refusal(sample_key_schema(&sample, "u"), batch, key, SA2A_ERR_INVALID,
                   "column 'key' does not have the buffers");
    struct ArrowArray *no_data = sample_key_batch(&sample, NULL, 1);
    no_data->children[0]->buffers = (const void *[]){NULL, I32(0, 1), NULL};
    no_data->children[0]->n_buffers = 3;
    expect_refusal(sample_key_schema(&sample, "u"), no_data, key, SA2A_ERR_INVALID,
                   "column 'key' has an offset");
    expect_refusal(schema->children[0], batch, key, SA2A_ERR_INVALID, "must be a struct");

    struct ArrowSchema *twins = sample_schema(&sample, 2);
    twins->children[1]->name = key;
    expect_refusal(twins, batch, key, SA2A_ERR_INVALID, "more than one column 'key'");
    batch->offset = 1;
    expect_refusal(schema, batch, key, SA2A_ERR_INVALID, "column 'key' is too short");
    sample_free(&sample);
}
