# Teams and plans. The package's classes see to it that one thread at a time uses each.

DATATYPES = {
    ("int", 4): SA2A_TYPE_INT32, ("uint", 4): SA2A_TYPE_UINT32, ("float", 4): SA2A_TYPE_FLOAT,
    ("int", 8): SA2A_TYPE_INT64, ("uint", 8): SA2A_TYPE_UINT64, ("float", 8): SA2A_TYPE_DOUBLE,
}
REDUCTIONS = {
    "sum": SA2A_REDUCE_SUM, "min": SA2A_REDUCE_MIN, "max": SA2A_REDUCE_MAX,
    "and": SA2A_REDUCE_AND, "or": SA2A_REDUCE_OR,
}


@cython.final
@cython.no_gc
cdef class Team(Handle):
    cdef size_t size

    def __cinit__(self, Comm comm not None, uint64_t op_id, members):
        cdef Group group = Group(members)
        cdef sa2a_team_t *team = NULL
        self.size = comm.size if members is None else len(members)
        check(sa2a_team_create(<sa2a_comm_t *>comm.get(), group.group, op_id, &team))
        self.own("team", team, <destroy_fn>sa2a_team_destroy, comm)

    def barrier(self, int timeout_ms):
        team = <sa2a_team_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_barrier(team, timeout_ms))
        check(status)

    def allgather(self, data, int timeout_ms):
        cdef Bytes mine = Bytes(data)
        cdef sa2a_segment_t *pieces = NULL
        team = <sa2a_team_t *>self.enter()
        with nogil:
            status = self.leave(
                sa2a_allgather(team, mine.view.buf, mine.view.len, timeout_ms, &pieces))
        check(status)
        try:
            return [(<const char *>pieces[i].data)[:pieces[i].len] for i in range(self.size)]
        finally:
            free(pieces)

    def allreduce(self, values, size_t count, sa2a_datatype_t datatype, sa2a_reduction_t reduction,
                  int timeout_ms):
        """Reduce `count` values in place, and return them."""
        cdef Bytes mine = Bytes(values, True)
        team = <sa2a_team_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_allreduce(team, mine.view.buf, count, datatype, reduction,
                                               timeout_ms, mine.view.buf))
        check(status)
        return values


@cython.final
@cython.no_gc
cdef class Plan(Handle):
    def __cinit__(self, Comm comm not None, uint64_t op_id, dict sizes not None, sources, members,
                  bint direct):
        cdef Ranks dsts = Ranks(sizes), srcs = Ranks(() if sources is None else sources)
        cdef Group group = Group(members)
        cdef sa2a_plan_t *plan = NULL
        cdef sa2a_plan_params_t params
        cdef size_t *lens = <size_t *>allocate(dsts.count, sizeof(size_t))
        memset(&params, 0, sizeof(params))
        params.struct_size, params.op_id, params.group = sizeof(params), op_id, group.group
        params.dsts, params.lens, params.n_dsts = dsts.values, lens, dsts.count
        params.srcs, params.n_srcs = srcs.values, srcs.count
        params.flags = SA2A_PLAN_DISCOVER * (sources is None) | SA2A_PLAN_DIRECT * direct
        try:
            for i in range(dsts.count):
                lens[i] = sizes[dsts.values[i]]
            check(sa2a_plan_create(<sa2a_comm_t *>comm.get(), &params, &plan))
        finally:
            free(lens)
        self.own("plan", plan, <destroy_fn>sa2a_plan_destroy, comm)

    def sources(self):
        cdef Ranks srcs = Ranks([0] * sa2a_plan_sources(<sa2a_plan_t *>self.get(), NULL, 0))
        return srcs.first(sa2a_plan_sources(<sa2a_plan_t *>self.get(), srcs.values, srcs.count))

    def write(self, int dst, data):
        cdef Bytes given = Bytes(data)
        plan = <sa2a_plan_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_plan_write(plan, dst, given.view.buf, given.view.len))
        check(status)

    def start(self):
        plan = <sa2a_plan_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_plan_start(plan))
        check(status)

    def message_size(self, int src, int timeout_ms):
        cdef sa2a_plan_message_t message
        plan = <sa2a_plan_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_plan_read(plan, src, timeout_ms, &message))
        check(status)
        return message.len

    def read_into(self, int src, out, int timeout_ms):
        cdef Bytes room = Bytes(out, True)
        cdef size_t size = 0
        plan = <sa2a_plan_t *>self.enter()
        with nogil:
            status = self.leave(
                sa2a_plan_read_into(plan, src, timeout_ms, room.view.buf, room.view.len, &size))
        check(status)
        return size

    def wait(self, int timeout_ms):
        plan = <sa2a_plan_t *>self.enter()
        with nogil:
            status = self.leave(sa2a_plan_wait(plan, timeout_ms))
        check(status)

    def cancel(self, str reason not None):
        text = encode(reason)
        if not self.closed:
            sa2a_plan_cancel(<sa2a_plan_t *>self.get(), text)

    def describe(self):
        cdef char *text = NULL
        check(sa2a_plan_describe(<sa2a_plan_t *>self.get(), &text))
        return take_text(text)
