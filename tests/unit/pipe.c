/* What a plan's pipe does with records that only a faulty peer would send. */
#include "coll/pipe.h"
#include "api/handles.h"
#include "support/check.h"

#include <criterion/criterion.h>

/* The kinds of PIPE record, as docs/wire.md numbers them. */
enum { ACCEPT = 1, DATA = 3 };

typedef struct reader {
    sa2a_comm_t *comm;
    sa2a_pipe_t *pipe;
    sa2a_block_t block;
} reader_t;

/* Opens a pipe's reading end, and makes a block that its writer might lend. The host can read this
 * one, so that a pipe which takes it fails a check and does not crash. */
static void open_reader(reader_t *reader, sa2a_memory_kind_t memory)
{
    static _Alignas(SA2A_MAX_ALIGNMENT) uint8_t bytes[64 * SA2A_KIB];
    reader->block = (sa2a_block_t){bytes, sizeof(bytes), .refs = 1, .memory = memory};
    CHECK_OK(sa2a_comm_create_loopback(NULL, 1, &reader->comm));
    sa2a_comm_t *comm = reader->comm;
    sa2a_engine_enter(comm->engine);
    CHECK_OK(sa2a_pipe_open(&comm->coll.pipes, &comm->coll.rank, 0, 99, 64, &reader->pipe));
}

static const char *deliver(reader_t *reader, uint32_t kind, uint64_t round, uint64_t ordinal)
{
    sa2a_record_t record = {.type = SA2A_RECORD_PIPE,
                            .flags = SA2A_FLAG_SHARED,
                            .count = kind,
                            .op_id = reader->pipe->id,
                            .round = round,
                            .ordinal = ordinal};
    sa2a_body_t body = {&reader->block, reader->block.data, reader->block.size};
    return sa2a_pipes_handle(&reader->comm->coll.pipes, reader->pipe->ep, &record, &body);
}

static void close_reader(reader_t *reader)
{
    sa2a_pipe_free(&reader->comm->coll.pipes, reader->pipe);
    sa2a_engine_leave(reader->comm->engine);
    CHECK_OK(sa2a_comm_close(reader->comm, 0));
    CHECK_EQ(reader->block.refs, 1);
}

Test(pipe, a_device_block_is_refused_as_slots_and_as_a_message)
{
    for (sa2a_memory_kind_t memory = SA2A_MEMORY_HOST; memory <= SA2A_MEMORY_DEVICE; memory++) {
        reader_t reader;
        bool on_host = memory != SA2A_MEMORY_DEVICE;
        open_reader(&reader, memory);
        CHECK(deliver(&reader, ACCEPT, 8, 8) == NULL);
        CHECK_EQ(reader.pipe->slots != NULL, on_host);
        CHECK_EQ(deliver(&reader, DATA, 1, 0) == NULL, on_host);
        close_reader(&reader);
    }
}

Test(pipe, a_reader_takes_the_depth_from_its_writer_if_that_is_possible)
{
    static const struct {
        uint64_t depth, n_slots, expected;
    } cases[] = {{8, 2, 2}, {4, 0, 4}, {0, 0}, {1, 2}, {3, 2}, {16, 2}, {2, 1}, {2, 6}, {2, 16}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        reader_t reader;
        open_reader(&reader, SA2A_MEMORY_HOST);
        const char *fault = deliver(&reader, ACCEPT, cases[i].depth, cases[i].n_slots);
        CHECK_EQ(fault == NULL ? reader.pipe->depth : 0, cases[i].expected);
        close_reader(&reader);
    }
}
