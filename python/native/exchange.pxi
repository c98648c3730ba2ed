# Exchanges, and the chunks that they deliver.

STREAMING, DISCOVER, LATE_SOURCES = SA2A_STREAMING, SA2A_DISCOVER, SA2A_LATE_SOURCES
INTO = {"host": SA2A_INTO_HOST, "pinned": SA2A_INTO_PINNED, "device": SA2A_INTO_DEVICE}
WRITABLE = SA2A_WRITABLE

cdef const char *VERSIONED_TENSOR = "dltensor_versioned"
cdef const char *TENSOR = "dltensor"


ctypedef struct held_batch_t:
    hold_t hold
    sa2a_batch_t *batch


cdef void release_batch(hold_t *hold) noexcept nogil:
    sa2a_batch_release((<held_batch_t *>hold).batch)


@cython.final
@cython.internal
cdef class Batch:
    cdef held_batch_t *held
    cdef unsigned fork_depth

    def __cinit__(self):
        self.fork_depth = hold_fork_depth
        self.held = <held_batch_t *>allocate(1, sizeof(held_batch_t))
        hold_init(&self.held.hold, 1, release_batch)

    def __dealloc__(self):
        if self.held != NULL:
            hold_unref(&self.held.hold)


cdef void delete_unused_tensor(object capsule) noexcept:
    cdef dl_versioned_t *tensor
    if PyCapsule_IsValid(capsule, VERSIONED_TENSOR):
        tensor = <dl_versioned_t *>PyCapsule_GetPointer(capsule, VERSIONED_TENSOR)
        tensor.deleter(tensor)


@cython.final
@cython.no_gc
cdef class Chunk:
    """A chunk that has arrived: a read-only view of its payload, with its source and metadata.

    Read it with memoryview(), bytes() or numpy.frombuffer(), or as bytes through DLPack, which is
    the only way to a chunk on the device. The memory stays valid while any view of it lives.
    """

    cdef Batch batch
    cdef sa2a_chunk_t chunk
    cdef readonly int source
    """The rank that sent it."""

    def __init__(self):
        raise TypeError("chunks come from an Exchange")

    @property
    def data(self):
        """A memoryview of the payload."""
        return memoryview(self)

    @property
    def meta(self):
        """A copy of its metadata."""
        return (<const char *>self.chunk.meta)[:self.chunk.meta_len]

    @property
    def device(self):
        """The ordinal of the GPU that holds the payload, or None if it is on the host."""
        return self.chunk.device if self.chunk.memory == SA2A_MEMORY_DEVICE else None

    @property
    def nbytes(self):
        """The length of the payload."""
        return self.chunk.len

    def __repr__(self):
        return f"<sa2a.Chunk of {self.chunk.len} bytes from rank {self.source}>"

    def __getbuffer__(self, Py_buffer *view, int flags):
        if self.chunk.memory == SA2A_MEMORY_DEVICE:
            raise BufferError("the chunk is on the device: read it through DLPack")
        PyBuffer_FillInfo(view, self, <void *>self.chunk.data, self.chunk.len, 1, flags)

    def __dlpack_device__(self):
        return (<int>DL_CPU, 0) if self.device is None else (<int>DL_CUDA, self.device)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if max_version is None or max_version[0] < 1:
            raise BufferError("a chunk is read-only, which DLPack can say only from version 1.0")
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a chunk gives only a view of itself: copy the tensor")
        if self.batch is None or self.batch.fork_depth != hold_fork_depth:
            raise BufferError("a forked child cannot make a tensor of its parent's chunk")
        # In DLPack, -1 asks for no ordering. The default stream is 1, as in CUDA's driver.
        cdef uintptr_t handle = 0 if stream == -1 else stream or 1
        cdef dl_versioned_t *tensor = NULL
        check(dlpack_export(self.batch.held.batch, &self.chunk, <sa2a_stream_t>handle, &tensor))
        return PyCapsule_New(tensor, VERSIONED_TENSOR, delete_unused_tensor)


cdef const dl_tensor_t *tensor_of(capsule) except NULL:
    """Look into a capsule without consuming it, so that it still frees the tensor."""
    if not PyCapsule_IsValid(capsule, VERSIONED_TENSOR):
        return <dl_tensor_t *>PyCapsule_GetPointer(capsule, TENSOR)
    cdef dl_versioned_t *managed = <dl_versioned_t *>PyCapsule_GetPointer(capsule, VERSIONED_TENSOR)
    if managed.major != 1:
        raise BufferError(f"version {managed.major} of DLPack is unknown")
    return &managed.tensor


@cython.final
cdef class Outgoing:
    """A chunk to insert. The payload is a buffer, or a DLPack capsule if a stream is given."""

    cdef sa2a_cuda_chunk_t chunk
    cdef sa2a_stream_t stream
    cdef bint on_device
    cdef Bytes meta
    cdef object owner

    def __cinit__(self, payload, meta, stream=None):
        cdef const dl_tensor_t *tensor
        self.meta = Bytes(meta)
        self.chunk.meta, self.chunk.meta_len = self.meta.view.buf, self.meta.view.len
        if stream is None:
            self.owner = data = Bytes(payload)
            self.chunk.data, self.chunk.len = (<Bytes>data).view.buf, (<Bytes>data).view.len
        else:
            self.owner, self.stream = payload, <sa2a_stream_t><uintptr_t>stream
            tensor = tensor_of(payload)
            self.on_device = tensor.device_type == DL_CUDA
            check(dlpack_bytes(tensor, &self.chunk.data, &self.chunk.len))


@cython.final
@cython.no_gc
cdef class Exchange(Handle):
    def __cinit__(self, Comm comm not None, uint64_t op_id, destinations, sources, members,
                  uint32_t flags, uint32_t alignment):
        cdef Ranks dsts = Ranks(destinations), srcs = Ranks(sources)
        cdef Group group = Group(members)
        cdef sa2a_exchange_t *ex = NULL
        cdef sa2a_exchange_params_t params
        memset(&params, 0, sizeof(params))
        params.struct_size, params.op_id, params.group = sizeof(params), op_id, group.group
        params.dsts, params.n_dsts = dsts.values, dsts.count
        params.srcs, params.n_srcs = srcs.values, srcs.count
        params.flags, params.alignment = flags | SA2A_UNREPORTED, alignment
        check(sa2a_exchange_create(<sa2a_comm_t *>comm.get(), &params, &ex))
        self.own("exchange", ex, <destroy_fn>sa2a_exchange_destroy, comm)

    def insert(self, int dst, Outgoing given not None):
        """Return whether there was room."""
        cdef sa2a_cuda_chunk_t *chunk = &given.chunk
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(
                sa2a_cuda_insert(ex, dst, chunk, 1, given.stream) if given.on_device
                else sa2a_insert(ex, dst, chunk.meta, chunk.meta_len, chunk.data, chunk.len))
        return check(status) == SA2A_OK

    def flush(self):
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_flush(ex))
        check(status)

    def finish_inserting(self):
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_insert_finished(ex))
        check(status)

    def finish_inserting_for(self, int dst):
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_insert_finished_for(ex, dst))
        check(status)

    def extract(self, chunks, int timeout_ms):
        """Append the chunks of the next batch, or return False after the last.

        Chunks that were returned instead would be lost to a KeyboardInterrupt.
        """
        cdef Batch batch = Batch()
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_extract(ex, -1, timeout_ms, &batch.held.batch))
        if check(status) == SA2A_END:
            return False
        cdef Chunk chunk
        cdef sa2a_chunk_t view
        while check(sa2a_batch_next(batch.held.batch, &view)) == SA2A_OK:
            chunk = Chunk.__new__(Chunk)
            chunk.batch, chunk.chunk = batch, view
            chunk.source = sa2a_batch_source(batch.held.batch)
            chunks.append(chunk)
        return True

    def poll(self, uint32_t events, int dst, int timeout_ms):
        cdef uint32_t found = 0
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_exchange_poll(ex, events, -1, dst, timeout_ms, &found))
        check(status)
        return found

    def wait(self, int timeout_ms):
        ex = <sa2a_exchange_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_wait(ex, timeout_ms))
        check(status)

    def name_sources(self, sources):
        cdef Ranks srcs = Ranks(sources)
        check(sa2a_exchange_name_sources(<sa2a_exchange_t *>self.get(), srcs.values, srcs.count))

    def sources(self):
        cdef Ranks srcs = Ranks([0] * sa2a_exchange_sources(<sa2a_exchange_t *>self.get(), NULL, 0))
        return srcs.first(
            sa2a_exchange_sources(<sa2a_exchange_t *>self.get(), srcs.values, srcs.count))

    def cancel(self, str reason not None):
        text = encode(reason)
        if not self.closed:
            sa2a_exchange_cancel(<sa2a_exchange_t *>self.get(), text)

    def describe(self):
        cdef char *text = NULL
        check(sa2a_exchange_describe(<sa2a_exchange_t *>self.get(), &text))
        return take_text(text)
