# Shuffles of tables, and the capsules of Arrow's Python interface.

cdef const char *SCHEMA = "arrow_schema"
cdef const char *STREAM = "arrow_array_stream"


@cython.final
cdef class Schema:
    """A schema that was moved out of a capsule or a stream."""

    cdef ArrowSchema schema

    def __cinit__(self, capsule=None):
        cdef ArrowSchema *given
        if capsule is not None:
            given = <ArrowSchema *>PyCapsule_GetPointer(capsule, SCHEMA)
            self.schema = given[0]
            given.release = NULL

    def __dealloc__(self):
        if self.schema.release != NULL:
            self.schema.release(&self.schema)


@cython.final
cdef class RecordBatch:
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


@cython.final
cdef class Stream:
    """A stream that was moved out of a capsule. Reading it can run any Python code."""

    cdef ArrowArrayStream stream

    def __cinit__(self, capsule):
        cdef ArrowArrayStream *given = <ArrowArrayStream *>PyCapsule_GetPointer(capsule, STREAM)
        if given.release == NULL:
            raise InvalidError("the table's stream has been read already")
        self.stream = given[0]
        given.release = NULL

    def __dealloc__(self):
        if self.stream.release != NULL:
            with nogil:
                self.stream.release(&self.stream)

    cdef int check(self, int error) except -1:
        if error == 0:
            return 0
        cdef const char *text = self.stream.get_last_error(&self.stream)
        raise SystemFailure(f"the table's stream failed: {decode(text) if text else error}")

    def schema(self):
        cdef Schema schema = Schema()
        with nogil:
            error = self.stream.get_schema(&self.stream, &schema.schema)
        self.check(error)
        return schema

    def next(self):
        cdef RecordBatch batch = RecordBatch()
        with nogil:
            error = self.stream.get_next(&self.stream, &batch.array)
        self.check(error)
        return batch if batch.array.release != NULL else None


cdef void delete_stream(object capsule) noexcept:
    cdef ArrowArrayStream *stream = <ArrowArrayStream *>PyCapsule_GetPointer(capsule, STREAM)
    if stream.release != NULL:
        stream.release(stream)
    free(stream)


@cython.final
@cython.no_gc
cdef class Shuffle(Handle):
    cdef readonly bint finished_inserting

    def __cinit__(self, Comm comm not None, uint64_t op_id, members, uint32_t n_partitions, owners,
                  bint contiguous, bint late_senders, uint64_t budget, bytes spill_dir,
                  bint write_behind):
        cdef Group group = Group(members)
        cdef Ranks table = Ranks(() if owners is None else owners)
        cdef sa2a_shuffle_t *shuffle = NULL
        cdef sa2a_shuffle_params_t params
        memset(&params, 0, sizeof(params))
        params.struct_size, params.op_id, params.group = sizeof(params), op_id, group.group
        params.n_partitions, params.host_budget = n_partitions, budget
        params.flags = SA2A_LATE_SOURCES * late_senders | SA2A_WRITE_BEHIND * write_behind
        if contiguous:
            params.ownership = SA2A_OWNERS_CONTIGUOUS
        if owners is not None:
            if table.count != n_partitions:
                raise InvalidError(f"there are {table.count} owners for {n_partitions} partitions")
            params.ownership, params.owners = SA2A_OWNERS_TABLE, table.values
        if spill_dir is not None:
            if b"\0" in spill_dir:
                raise InvalidError("spill_dir holds a null character")
            params.spill_dir = spill_dir
        check(sa2a_shuffle_create(<sa2a_comm_t *>comm.get(), &params, &shuffle))
        self.own("shuffle", shuffle, <destroy_fn>sa2a_shuffle_destroy, comm)

    def name_senders(self, senders):
        cdef Ranks ranks = Ranks(senders)
        check(sa2a_shuffle_name_senders(<sa2a_shuffle_t *>self.get(), ranks.values, ranks.count))

    def finish_inserting(self):
        if self.finished_inserting:
            return
        shuffle = <sa2a_shuffle_t *>self.enter()
        self.finished_inserting = True
        with nogil:
            status = self.leave(sa2a_shuffle_insert_finished(shuffle))
        check(status)

    def wait(self, int timeout_ms):
        shuffle = <sa2a_shuffle_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_shuffle_wait(shuffle, timeout_ms))
        check(status)
        # A shuffle that has ended may outlive its communicator.
        self.leave_parent()
        self.parent = None

    def cancel(self, str reason not None):
        text = encode(reason)
        if not self.closed and self.parent is not None:
            sa2a_shuffle_cancel(<sa2a_shuffle_t *>self.get(), text)

    def owner(self, uint32_t partition):
        return sa2a_shuffle_owner(<sa2a_shuffle_t *>self.get(), partition)

    def owned_by(self, int rank):
        cdef uint32_t p, count = sa2a_shuffle_n_partitions(<sa2a_shuffle_t *>self.get())
        return [p for p in range(count)
                if sa2a_shuffle_owner(<sa2a_shuffle_t *>self.get(), p) == rank]

    def read(self, uint32_t partition, Schema schema not None):
        """Return a capsule with a partition's stream."""
        stream = <ArrowArrayStream *>allocate(1, sizeof(ArrowArrayStream))
        capsule = PyCapsule_New(stream, STREAM, delete_stream)
        shuffle = <sa2a_shuffle_t *>self.enter()
        with nogil:
            status = self.leave(stream_read(shuffle, partition, &schema.schema, stream))
        check(status)
        return capsule

    def drop(self, uint32_t partition):
        shuffle = <sa2a_shuffle_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_partition_drop(shuffle, partition))
        check(status)

    def describe(self):
        cdef char *text = NULL
        check(sa2a_shuffle_describe(<sa2a_shuffle_t *>self.get(), &text))
        return take_text(text)

    def counters(self):
        cdef sa2a_shuffle_counters_t counters
        counters.struct_size = sizeof(counters)
        check(sa2a_shuffle_counters(<sa2a_shuffle_t *>self.get(), &counters))
        cdef dict fields = counters
        del fields["struct_size"]
        return fields


@cython.final
@cython.no_gc
cdef class Writer(Handle):
    def __cinit__(self, Shuffle shuffle not None, Schema schema not None, keys,
                  str partition_column, bint whole_dictionaries):
        cdef Names names = Names(keys)
        cdef sa2a_arrow_writer_t *writer = NULL
        cdef sa2a_arrow_params_t params
        memset(&params, 0, sizeof(params))
        params.struct_size, params.schema = sizeof(params), &schema.schema
        params.keys, params.n_keys = names.values, len(names.encoded)
        params.flags = SA2A_ARROW_WHOLE_DICTIONARIES * whole_dictionaries
        if partition_column is not None:
            column = encode(partition_column)
            params.partition_column = column
        check(sa2a_arrow_writer_open(<sa2a_shuffle_t *>shuffle.get(), &params, &writer))
        self.own("shuffle", writer, <destroy_fn>sa2a_arrow_writer_close, shuffle)

    def check_schema(self, Schema schema not None):
        """Raise unless batches of this schema fit. The library compares only a stream's."""
        cdef ArrowArrayStream empty
        stream_init_empty(&empty, &schema.schema)
        check(sa2a_arrow_insert_stream(<sa2a_arrow_writer_t *>self.get(), &empty, 0))

    def insert(self, RecordBatch batch not None, int timeout_ms):
        writer = <sa2a_arrow_writer_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_arrow_insert(writer, &batch.array, timeout_ms))
        check(status)
