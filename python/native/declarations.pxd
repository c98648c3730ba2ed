# What the module uses of the C headers, which document it.
from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from "<sa2a/sa2a.h>" nogil:
    ctypedef enum sa2a_status_t:
        SA2A_OK, SA2A_END, SA2A_AGAIN, SA2A_TIMEOUT, SA2A_ERR_STATE, SA2A_ERR_SYSTEM
    ctypedef enum sa2a_bootstrap_t:
        SA2A_BOOTSTRAP_ALLGATHER, SA2A_BOOTSTRAP_MANUAL
    ctypedef enum sa2a_log_level_t:
        pass
    ctypedef enum sa2a_memory_kind_t:
        SA2A_MEMORY_DEVICE
    enum:
        SA2A_STREAMING, SA2A_DISCOVER, SA2A_INTO_HOST, SA2A_INTO_PINNED, SA2A_INTO_DEVICE
        SA2A_LATE_SOURCES, SA2A_UNREPORTED, SA2A_WRITABLE

    ctypedef struct sa2a_comm_t
    ctypedef struct sa2a_group_t
    ctypedef struct sa2a_exchange_t
    ctypedef struct sa2a_batch_t
    ctypedef struct sa2a_error_t:
        int peer
        char *text
    ctypedef struct sa2a_setting_t:
        const char *name
        const char *value
    ctypedef struct sa2a_comm_params_t:
        size_t struct_size, n_settings
        sa2a_bootstrap_t bootstrap
        int rank, n_ranks
        const sa2a_setting_t *settings
        int (*allgather)(void *, const void *, void *, size_t) noexcept
        void *allgather_arg
        void (*log)(void *, sa2a_log_level_t, const char *) noexcept
        void *log_arg
        const void *cuda
    ctypedef struct sa2a_exchange_params_t:
        size_t struct_size, n_dsts, n_srcs
        uint64_t op_id
        const int *dsts
        const int *srcs
        uint32_t flags, alignment
        const sa2a_group_t *group
    ctypedef struct sa2a_segment_t:
        const void *data
        size_t len
    ctypedef struct sa2a_chunk_t:
        const void *meta
        const void *data
        size_t meta_len, len
        sa2a_memory_kind_t memory
        int device

    const char *sa2a_version()
    const sa2a_error_t *sa2a_last_error()
    sa2a_status_t sa2a_parse_size(const char *, uint64_t *)

    sa2a_status_t sa2a_comm_create(const sa2a_comm_params_t *, sa2a_comm_t **)
    sa2a_status_t sa2a_comm_create_loopback(const sa2a_comm_params_t *, int, sa2a_comm_t **)
    sa2a_status_t sa2a_comm_close(sa2a_comm_t *, int)
    int sa2a_comm_rank(const sa2a_comm_t *)
    int sa2a_comm_size(const sa2a_comm_t *)
    sa2a_status_t sa2a_comm_address(sa2a_comm_t *, const void **, size_t *)
    sa2a_status_t sa2a_comm_set_peer(sa2a_comm_t *, int, const void *, size_t)
    sa2a_status_t sa2a_comm_fail_peer(sa2a_comm_t *, int, const char *)
    sa2a_status_t sa2a_comm_peer_status(sa2a_comm_t *, int, sa2a_error_t *)
    sa2a_status_t sa2a_comm_discard(sa2a_comm_t *, uint64_t, uint64_t)
    sa2a_status_t sa2a_comm_trim(sa2a_comm_t *)
    sa2a_status_t sa2a_comm_progress(sa2a_comm_t *)
    sa2a_status_t sa2a_comm_counters_json(sa2a_comm_t *, char **)
    const char *sa2a_comm_transport(const sa2a_comm_t *)
    const char *sa2a_comm_path(sa2a_comm_t *, int)

    sa2a_status_t sa2a_group_create(const int *, size_t, sa2a_group_t **)
    void sa2a_group_destroy(sa2a_group_t *)

    sa2a_status_t sa2a_exchange_create(sa2a_comm_t *, const sa2a_exchange_params_t *,
                                       sa2a_exchange_t **)
    void sa2a_exchange_cancel(sa2a_exchange_t *, const char *)
    void sa2a_exchange_destroy(sa2a_exchange_t *)
    sa2a_status_t sa2a_exchange_name_sources(sa2a_exchange_t *, const int *, size_t)
    size_t sa2a_exchange_sources(sa2a_exchange_t *, int *, size_t)
    sa2a_status_t sa2a_exchange_describe(sa2a_exchange_t *, char **)
    sa2a_status_t sa2a_exchange_poll(sa2a_exchange_t *, uint32_t, int, int, int, uint32_t *)
    sa2a_status_t sa2a_wait(sa2a_exchange_t *, int)
    sa2a_status_t sa2a_insert(sa2a_exchange_t *, int, const void *, size_t, const void *, size_t)
    sa2a_status_t sa2a_flush(sa2a_exchange_t *)
    sa2a_status_t sa2a_insert_finished_for(sa2a_exchange_t *, int)
    sa2a_status_t sa2a_insert_finished(sa2a_exchange_t *)
    sa2a_status_t sa2a_extract(sa2a_exchange_t *, int, int, sa2a_batch_t **)
    int sa2a_batch_source(const sa2a_batch_t *)
    sa2a_status_t sa2a_batch_next(sa2a_batch_t *, sa2a_chunk_t *)
    void sa2a_batch_release(sa2a_batch_t *)


cdef extern from "<sa2a/cuda.h>" nogil:
    ctypedef struct CUstream_st "struct CUstream_st"
    ctypedef CUstream_st *sa2a_stream_t
    ctypedef struct sa2a_cuda_params_t:
        size_t struct_size
        int device
    ctypedef struct sa2a_cuda_chunk_t:
        const void *meta
        const void *data
        size_t meta_len, len

    sa2a_status_t sa2a_cuda_insert(sa2a_exchange_t *, int, const sa2a_cuda_chunk_t *, size_t,
                                   sa2a_stream_t)


cdef extern from "<sa2a/team.h>" nogil:
    ctypedef struct sa2a_team_t
    ctypedef enum sa2a_datatype_t:
        SA2A_TYPE_INT32, SA2A_TYPE_UINT32, SA2A_TYPE_INT64, SA2A_TYPE_UINT64
        SA2A_TYPE_FLOAT, SA2A_TYPE_DOUBLE
    ctypedef enum sa2a_reduction_t:
        SA2A_REDUCE_SUM, SA2A_REDUCE_MIN, SA2A_REDUCE_MAX, SA2A_REDUCE_AND, SA2A_REDUCE_OR

    sa2a_status_t sa2a_team_create(sa2a_comm_t *, const sa2a_group_t *, uint64_t, sa2a_team_t **)
    void sa2a_team_destroy(sa2a_team_t *)
    sa2a_status_t sa2a_barrier(sa2a_team_t *, int)
    sa2a_status_t sa2a_allgather(sa2a_team_t *, const void *, size_t, int, sa2a_segment_t **)
    sa2a_status_t sa2a_allreduce(sa2a_team_t *, const void *, size_t, sa2a_datatype_t,
                                 sa2a_reduction_t, int, void *)


cdef extern from "<sa2a/plan.h>" nogil:
    enum:
        SA2A_PLAN_DISCOVER, SA2A_PLAN_DIRECT
    ctypedef struct sa2a_plan_t
    ctypedef struct sa2a_plan_params_t:
        size_t struct_size, n_dsts, n_srcs
        uint64_t op_id
        const sa2a_group_t *group
        const int *dsts
        const size_t *lens
        const int *srcs
        uint32_t flags
    ctypedef struct sa2a_plan_message_t:
        const void *data
        size_t len

    sa2a_status_t sa2a_plan_create(sa2a_comm_t *, const sa2a_plan_params_t *, sa2a_plan_t **)
    void sa2a_plan_cancel(sa2a_plan_t *, const char *)
    void sa2a_plan_destroy(sa2a_plan_t *)
    size_t sa2a_plan_sources(sa2a_plan_t *, int *, size_t)
    sa2a_status_t sa2a_plan_write(sa2a_plan_t *, int, const void *, size_t)
    sa2a_status_t sa2a_plan_start(sa2a_plan_t *)
    sa2a_status_t sa2a_plan_read(sa2a_plan_t *, int, int, sa2a_plan_message_t *)
    sa2a_status_t sa2a_plan_read_into(sa2a_plan_t *, int, int, void *, size_t, size_t *)
    sa2a_status_t sa2a_plan_wait(sa2a_plan_t *, int)
    sa2a_status_t sa2a_plan_describe(sa2a_plan_t *, char **)


cdef extern from "<sa2a/shuffle.h>" nogil:
    ctypedef struct sa2a_shuffle_t
    ctypedef enum sa2a_ownership_t:
        SA2A_OWNERS_CONTIGUOUS, SA2A_OWNERS_TABLE
    enum:
        SA2A_WRITE_BEHIND
    ctypedef struct sa2a_shuffle_params_t:
        size_t struct_size
        uint64_t op_id, host_budget
        const sa2a_group_t *group
        uint32_t n_partitions, flags
        sa2a_ownership_t ownership
        const int *owners
        const char *spill_dir
    ctypedef struct sa2a_shuffle_counters_t:
        size_t struct_size
        uint64_t chunks_received, bytes_received, host_bytes, host_bytes_peak
        uint64_t bytes_to_file, writes_to_file

    sa2a_status_t sa2a_shuffle_create(sa2a_comm_t *, const sa2a_shuffle_params_t *,
                                      sa2a_shuffle_t **)
    sa2a_status_t sa2a_shuffle_name_senders(sa2a_shuffle_t *, const int *, size_t)
    sa2a_status_t sa2a_shuffle_insert_finished(sa2a_shuffle_t *)
    sa2a_status_t sa2a_shuffle_wait(sa2a_shuffle_t *, int)
    void sa2a_shuffle_cancel(sa2a_shuffle_t *, const char *)
    void sa2a_shuffle_destroy(sa2a_shuffle_t *)
    int sa2a_shuffle_owner(const sa2a_shuffle_t *, uint32_t)
    uint32_t sa2a_shuffle_n_partitions(const sa2a_shuffle_t *)
    sa2a_status_t sa2a_partition_drop(sa2a_shuffle_t *, uint32_t)
    sa2a_status_t sa2a_shuffle_describe(sa2a_shuffle_t *, char **)
    sa2a_status_t sa2a_shuffle_counters(sa2a_shuffle_t *, sa2a_shuffle_counters_t *)


cdef extern from "<sa2a/arrow.h>" nogil:
    enum:
        SA2A_ARROW_WHOLE_DICTIONARIES
    struct ArrowSchema:
        void (*release)(ArrowSchema *) noexcept nogil
    struct ArrowArray:
        void (*release)(ArrowArray *) noexcept nogil
    struct ArrowArrayStream:
        int (*get_schema)(ArrowArrayStream *, ArrowSchema *) noexcept nogil
        int (*get_next)(ArrowArrayStream *, ArrowArray *) noexcept nogil
        const char *(*get_last_error)(ArrowArrayStream *) noexcept nogil
        void (*release)(ArrowArrayStream *) noexcept nogil
    ctypedef struct sa2a_arrow_writer_t
    ctypedef struct sa2a_arrow_params_t:
        size_t struct_size, n_keys
        const ArrowSchema *schema
        const char **keys
        const char *partition_column
        uint64_t flags

    sa2a_status_t sa2a_arrow_writer_open(sa2a_shuffle_t *, const sa2a_arrow_params_t *,
                                         sa2a_arrow_writer_t **)
    sa2a_status_t sa2a_arrow_insert(sa2a_arrow_writer_t *, const ArrowArray *, int)
    sa2a_status_t sa2a_arrow_insert_stream(sa2a_arrow_writer_t *, ArrowArrayStream *, int)
    void sa2a_arrow_writer_close(sa2a_arrow_writer_t *)


cdef extern from "hold.h" nogil:
    ctypedef struct hold_t:
        pass
    unsigned hold_fork_depth

    int hold_watch_forks()
    void hold_init(hold_t *, size_t, void (*)(hold_t *) noexcept nogil)
    void hold_unref(hold_t *)


cdef extern from "stream.h" nogil:
    sa2a_status_t stream_read(sa2a_shuffle_t *, uint32_t, const ArrowSchema *, ArrowArrayStream *)
    void stream_init_empty(ArrowArrayStream *, ArrowSchema *)


cdef extern from "dlpack.h" nogil:
    enum:
        DL_CPU, DL_CUDA
    ctypedef struct dl_tensor_t:
        int32_t device_type
    ctypedef struct dl_versioned_t:
        uint32_t major
        void (*deleter)(dl_versioned_t *) noexcept nogil
        dl_tensor_t tensor

    sa2a_status_t dlpack_export(sa2a_batch_t *, const sa2a_chunk_t *, sa2a_stream_t,
                                dl_versioned_t **)
    sa2a_status_t dlpack_bytes(const dl_tensor_t *, const void **, size_t *)


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_rwlock_t:
        pass
    ctypedef unsigned long pthread_t

    int pthread_rwlock_init(pthread_rwlock_t *, const void *)
    int pthread_rwlock_rdlock(pthread_rwlock_t *)
    int pthread_rwlock_wrlock(pthread_rwlock_t *)
    int pthread_rwlock_unlock(pthread_rwlock_t *)
    int pthread_create(pthread_t *, const void *, void *(*)(void *) noexcept nogil, void *)
    int pthread_timedjoin_np(pthread_t, void **, const void *)
    int pthread_detach(pthread_t)
