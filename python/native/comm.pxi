# Communicators.

cdef enum:
    NS_PER_S = 1000000000
    SIGNAL_CHECK_NS = 25000000
    DEFAULT_CLOSE_MS = 10000

CLOSE_TIMEOUT_S = DEFAULT_CLOSE_MS / 1000


cdef void log_to_pipe(void *fd, sa2a_log_level_t level, const char *line) noexcept nogil:
    # The library holds its lock here, so this must not wait, for the GIL or for room in the pipe.
    cdef char record[512]
    write(<int><intptr_t>fd, record, snprintf(record, sizeof(record), "%d%.500s\n", level, line))


@cython.final
@cython.internal
cdef class CommParams:
    cdef sa2a_comm_params_t params
    cdef sa2a_cuda_params_t cuda
    cdef Names settings
    cdef object allgather, failure

    def __cinit__(self, dict settings not None, device, int log_fd):
        self.settings = Names([text for setting in settings.items() for text in setting])
        self.params.struct_size = sizeof(self.params)
        self.params.settings = <sa2a_setting_t *>self.settings.values
        self.params.n_settings = len(settings)
        self.params.log = log_to_pipe
        self.params.log_arg = <void *><intptr_t>log_fd
        if device is not None:
            self.cuda.struct_size = sizeof(self.cuda)
            self.cuda.device = device
            self.params.cuda = &self.cuda


cdef int call_allgather(void *arg, const void *mine, void *gathered, size_t size) noexcept with gil:
    cdef CommParams given = <CommParams>arg
    cdef bytes joined
    try:
        pieces = [bytes(piece) for piece in given.allgather((<const char *>mine)[:size])]
        if [len(piece) for piece in pieces] != [size] * given.params.n_ranks:
            raise InvalidError("the allgather must return the bytes of every rank, in rank order")
        joined = b"".join(pieces)
        memcpy(gathered, <const char *>joined, len(joined))
        return 0
    except BaseException as failure:
        given.failure = failure
        return 1


cdef void destroy_comm(void *comm) noexcept nogil:
    sa2a_comm_close(<sa2a_comm_t *>comm, DEFAULT_CLOSE_MS)


ctypedef struct closing_t:
    sa2a_comm_t *comm
    int timeout_ms
    sa2a_status_t status
    sa2a_error_t error


cdef void *run_closing(void *arg) noexcept nogil:
    cdef closing_t *closing = <closing_t *>arg
    closing.status = sa2a_comm_close(closing.comm, closing.timeout_ms)
    closing.error = sa2a_last_error()[0]
    return NULL


cdef int join(pthread_t thread) except -1:
    """Wait for a thread, or leave it to run on if a signal's handler raises."""
    cdef timespec until
    cdef int running = 1
    try:
        while running:
            PyErr_CheckSignals()
            clock_gettime(CLOCK_REALTIME, &until)
            until.tv_sec += (until.tv_nsec + SIGNAL_CHECK_NS) // NS_PER_S
            until.tv_nsec = (until.tv_nsec + SIGNAL_CHECK_NS) % NS_PER_S
            with nogil:
                running = pthread_timedjoin_np(thread, NULL, &until)
    except BaseException:
        pthread_detach(thread)
        raise
    return 0


cdef Comm own_comm(sa2a_comm_t *pointer):
    cdef Comm comm = Comm()
    comm.rank, comm.size = sa2a_comm_rank(pointer), sa2a_comm_size(pointer)
    comm.transport = decode(sa2a_comm_transport(pointer))
    comm.own("communicator", pointer, destroy_comm, None)
    return comm


def create_comm(settings, device, log_fd, place, allgather):
    """Join a job. `place` is the rank and the size, or None to ask the launcher."""
    cdef CommParams given = CommParams(settings, device, log_fd)
    cdef sa2a_comm_t *comm = NULL
    if place is not None:
        given.params.bootstrap = SA2A_BOOTSTRAP_MANUAL
        given.params.rank, given.params.n_ranks = place
    if allgather is not None:
        given.params.bootstrap = SA2A_BOOTSTRAP_ALLGATHER
        given.params.allgather = call_allgather
        given.params.allgather_arg = <void *>given
        given.allgather = allgather
    with nogil:
        status = sa2a_comm_create(&given.params, &comm)
    if given.failure is not None:
        raise given.failure
    check(status)
    return own_comm(comm)


def create_loopback(settings, device, log_fd, int size):
    cdef CommParams given = CommParams(settings, device, log_fd)
    cdef sa2a_comm_t **comms = <sa2a_comm_t **>allocate(max(size, 0), sizeof(sa2a_comm_t *))
    try:
        with nogil:
            status = sa2a_comm_create_loopback(&given.params, size, comms)
        check(status)
        return [own_comm(comms[rank]) for rank in range(size)]
    finally:
        free(comms)


@cython.final
@cython.no_gc
cdef class Comm(Handle):
    cdef readonly int rank, size
    cdef readonly str transport

    def close_within(self, int timeout_ms):
        # The library cannot close in several short calls, so a thread makes the one long call. It
        # is not one of Python's, which cannot be started in a finaliser or during the exit.
        cdef closing_t *closing = <closing_t *>allocate(1, sizeof(closing_t))
        cdef pthread_t thread = 0
        closing.comm, closing.timeout_ms = <sa2a_comm_t *>self.take(), timeout_ms
        if closing.comm != NULL and pthread_create(&thread, NULL, run_closing, closing) == 0:
            join(thread)
        else:
            with nogil:
                run_closing(closing)
        cdef closing_t result = closing[0]
        free(closing)
        if result.status != SA2A_OK:
            raise error_of(result.status, decode(result.error.text), result.error.peer)

    def address(self):
        cdef const void *address = NULL
        cdef size_t size = 0
        check(sa2a_comm_address(<sa2a_comm_t *>self.get(), &address, &size))
        return (<const char *>address)[:size]

    def set_peer(self, int peer, address):
        cdef Bytes given = Bytes(address)
        comm = <sa2a_comm_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_comm_set_peer(comm, peer, given.view.buf, given.view.len))
        check(status)

    def fail_peer(self, int peer, str reason not None):
        text = encode(reason)
        check(sa2a_comm_fail_peer(<sa2a_comm_t *>self.get(), peer, <char *>text if text else NULL))

    def check_peer(self, int peer):
        check(sa2a_comm_peer_status(<sa2a_comm_t *>self.get(), peer, NULL))

    def discard(self, uint64_t first, uint64_t last):
        check(sa2a_comm_discard(<sa2a_comm_t *>self.get(), first, last))

    def trim(self):
        comm = <sa2a_comm_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_comm_trim(comm))
        check(status)

    def progress(self):
        comm = <sa2a_comm_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_comm_progress(comm))
        check(status)

    def counters_json(self):
        cdef char *text = NULL
        comm = <sa2a_comm_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_comm_counters_json(comm, &text))
        check(status)
        return take_text(text)

    def path(self, int peer):
        return decode(sa2a_comm_path(<sa2a_comm_t *>self.get(), peer))
