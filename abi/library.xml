<abi-corpus version='2.1' soname='libsa2a.so.0'>
  <elf-function-symbols>
    <elf-symbol name='sa2a_allgather' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_allreduce' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_arrow_hash' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_arrow_insert' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_arrow_insert_stream' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_arrow_read' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_arrow_writer_close' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_arrow_writer_open' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_barrier' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_count' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_evict' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_is_last' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_next' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_next_items' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_read' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_release' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_retain' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_batch_source' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_buffer_alloc' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_buffer_data' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_buffer_len' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_buffer_release' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_address' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_close' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_counters' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_counters_json' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_create' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_create_loopback' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_discard' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_fail_peer' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_fd' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_next_ready' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_next_ready_any' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_path' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_peer_counters' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_peer_status' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_placement' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_progress' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_rank' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_set_peer' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_setting' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_size' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_transport' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_transport_detail' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_transport_reason' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_comm_trim' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_batch_acquire' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_begin_run' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_buffer_access' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_buffer_alloc' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_buffer_hold' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_buffer_release' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_copy_to_host' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_end_run' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_insert' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_cuda_insert_buffer' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_cancel' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_create' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_describe' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_destroy' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_name_sources' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_poll' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_sources' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_status' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_exchange_user' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_extract' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_flush' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_group_create' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_group_destroy' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_group_index' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_group_rank' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_group_size' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert_buffer' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert_finished' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert_finished_for' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert_gather' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert_slowly' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_insert_wrapped' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_last_error' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_parse_size' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_partition_close' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_partition_drop' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_partition_next' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_partition_open' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_piece_cuda_release' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_piece_release' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_cancel' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_create' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_describe' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_destroy' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_read' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_read_into' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_reserve' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_send' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_sources' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_start' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_user' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_wait' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_plan_write' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_poll' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_pusher_close' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_pusher_flush' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_pusher_open' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_pusher_push' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_reservation_commit' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_reservation_cuda_commit' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_reservation_release' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_set_last_error' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_alignment' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_cancel' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_counters' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_create' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_cuda_insert' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_declare' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_describe' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_destroy' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_insert' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_insert_finished' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_n_partitions' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_name_senders' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_owner' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_reserve' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_reserve_hint' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_shuffle_wait' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_skip_idle' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_status_string' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_team_create' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_team_destroy' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_version' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_wait' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_close' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_commit' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_commit_slowly' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_flush' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_open' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_reserve' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sa2a_writer_reserve_slowly' version='SA2A_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='buffer.c' language='LANG_C11'>
    <enum-decl name='sa2a_memory_kind' id='1f7663ac'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_MEMORY_HOST' value='0'/>
      <enumerator name='SA2A_MEMORY_PINNED' value='1'/>
      <enumerator name='SA2A_MEMORY_DEVICE' value='2'/>
    </enum-decl>
    <enum-decl name='sa2a_status' id='c70c5e18'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_OK' value='0'/>
      <enumerator name='SA2A_END' value='1'/>
      <enumerator name='SA2A_AGAIN' value='2'/>
      <enumerator name='SA2A_TIMEOUT' value='3'/>
      <enumerator name='SA2A_ERR_INVALID' value='-1'/>
      <enumerator name='SA2A_ERR_STATE' value='-2'/>
      <enumerator name='SA2A_ERR_NO_MEMORY' value='-3'/>
      <enumerator name='SA2A_ERR_LIMIT' value='-4'/>
      <enumerator name='SA2A_ERR_CANCELLED' value='-5'/>
      <enumerator name='SA2A_ERR_PEER' value='-6'/>
      <enumerator name='SA2A_ERR_MISMATCH' value='-7'/>
      <enumerator name='SA2A_ERR_PROTOCOL' value='-8'/>
      <enumerator name='SA2A_ERR_UNSUPPORTED' value='-9'/>
      <enumerator name='SA2A_ERR_SYSTEM' value='-10'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <class-decl name='sa2a_chunk' size-in-bits='320' is-struct='yes' visibility='default' id='8be21b02'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='meta' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='meta_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='memory' type-id='06087213' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='device' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_batch_t' type-id='22ac543b' id='d6afa545'/>
    <typedef-decl name='sa2a_buffer_t' type-id='9f7bf6bb' id='b1b9f2b7'/>
    <typedef-decl name='sa2a_chunk_t' type-id='8be21b02' id='7e55c3a4'/>
    <typedef-decl name='sa2a_comm_t' type-id='06a93d09' id='1cfe3419'/>
    <typedef-decl name='sa2a_memory_kind_t' type-id='1f7663ac' id='06087213'/>
    <typedef-decl name='sa2a_status_t' type-id='c70c5e18' id='cf973277'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <qualified-type-def type-id='b1b9f2b7' const='yes' id='ad2a8747'/>
    <pointer-type-def type-id='ad2a8747' size-in-bits='64' id='06f33097'/>
    <qualified-type-def type-id='7e55c3a4' const='yes' id='242aeaf4'/>
    <pointer-type-def type-id='242aeaf4' size-in-bits='64' id='cd8fbb7a'/>
    <pointer-type-def type-id='d6afa545' size-in-bits='64' id='24d0b54e'/>
    <pointer-type-def type-id='b1b9f2b7' size-in-bits='64' id='5829186e'/>
    <pointer-type-def type-id='5829186e' size-in-bits='64' id='0cb1330c'/>
    <pointer-type-def type-id='1cfe3419' size-in-bits='64' id='ae1f2cf0'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='sa2a_batch' is-struct='yes' visibility='default' is-declaration-only='yes' id='22ac543b'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='sa2a_buffer_alloc' mangled-name='sa2a_buffer_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_buffer_alloc@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='0cb1330c'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_batch_retain' mangled-name='sa2a_batch_retain' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_retain@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <parameter type-id='cd8fbb7a'/>
      <parameter type-id='0cb1330c'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_buffer_data' mangled-name='sa2a_buffer_data' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_buffer_data@@SA2A_0'>
      <parameter type-id='06f33097'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='sa2a_buffer_len' mangled-name='sa2a_buffer_len' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_buffer_len@@SA2A_0'>
      <parameter type-id='06f33097'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='sa2a_buffer_release' mangled-name='sa2a_buffer_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_buffer_release@@SA2A_0'>
      <parameter type-id='5829186e'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <class-decl name='sa2a_comm' is-struct='yes' visibility='default' is-declaration-only='yes' id='06a93d09'/>
    <class-decl name='sa2a_buffer' is-struct='yes' visibility='default' is-declaration-only='yes' id='9f7bf6bb'/>
  </abi-instr>
  <abi-instr address-size='64' path='comm.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <typedef-decl name='__uint32_t' type-id='f0981eec' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='sa2a_exchange_t' type-id='b470a9a0' id='4f1bde50'/>
    <typedef-decl name='sa2a_plan_t' type-id='c930c152' id='7d76f5d2'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='1cfe3419' const='yes' id='6724d7a9'/>
    <pointer-type-def type-id='6724d7a9' size-in-bits='64' id='e1ff4339'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='4f1bde50' size-in-bits='64' id='5f28cb1b'/>
    <pointer-type-def type-id='5f28cb1b' size-in-bits='64' id='fe37de23'/>
    <pointer-type-def type-id='7d76f5d2' size-in-bits='64' id='d5132391'/>
    <pointer-type-def type-id='d5132391' size-in-bits='64' id='28213f61'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='8f92235e' size-in-bits='64' id='90421557'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a0'/>
    <function-decl name='sa2a_comm_close' mangled-name='sa2a_comm_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_close@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_rank' mangled-name='sa2a_comm_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_rank@@SA2A_0'>
      <parameter type-id='e1ff4339'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sa2a_comm_size' mangled-name='sa2a_comm_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_size@@SA2A_0'>
      <parameter type-id='e1ff4339'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sa2a_comm_address' mangled-name='sa2a_comm_address' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_address@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='78c01427'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_set_peer' mangled-name='sa2a_comm_set_peer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_set_peer@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_fail_peer' mangled-name='sa2a_comm_fail_peer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_fail_peer@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='80f4b756'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_discard' mangled-name='sa2a_comm_discard' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_discard@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_trim' mangled-name='sa2a_comm_trim' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_trim@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_next_ready' mangled-name='sa2a_comm_next_ready' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_next_ready@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='fe37de23'/>
      <parameter type-id='90421557'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_next_ready_any' mangled-name='sa2a_comm_next_ready_any' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_next_ready_any@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='fe37de23'/>
      <parameter type-id='28213f61'/>
      <parameter type-id='90421557'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_fd' mangled-name='sa2a_comm_fd' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_fd@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='7292109c'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_progress' mangled-name='sa2a_comm_progress' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_progress@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <return type-id='cf973277'/>
    </function-decl>
    <class-decl name='sa2a_plan' is-struct='yes' visibility='default' is-declaration-only='yes' id='c930c152'/>
  </abi-instr>
  <abi-instr address-size='64' path='create.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <enum-decl name='sa2a_bootstrap' id='7af42824'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_BOOTSTRAP_LAUNCHER' value='0'/>
      <enumerator name='SA2A_BOOTSTRAP_ALLGATHER' value='1'/>
      <enumerator name='SA2A_BOOTSTRAP_MANUAL' value='2'/>
    </enum-decl>
    <enum-decl name='sa2a_log_level' id='b143d8d1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_LOG_UNSET' value='0'/>
      <enumerator name='SA2A_LOG_ERROR' value='1'/>
      <enumerator name='SA2A_LOG_WARN' value='2'/>
      <enumerator name='SA2A_LOG_INFO' value='3'/>
      <enumerator name='SA2A_LOG_DEBUG' value='4'/>
    </enum-decl>
    <enum-decl name='sa2a_progress' id='938b1179'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_PROGRESS_UNSET' value='0'/>
      <enumerator name='SA2A_PROGRESS_THREAD' value='1'/>
      <enumerator name='SA2A_PROGRESS_CALLER' value='2'/>
      <enumerator name='SA2A_PROGRESS_DPA' value='3'/>
    </enum-decl>
    <enum-decl name='sa2a_switch' id='d056385e'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_UNSET' value='0'/>
      <enumerator name='SA2A_ON' value='1'/>
      <enumerator name='SA2A_OFF' value='2'/>
    </enum-decl>
    <enum-decl name='sa2a_transport' id='58d9b6b3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_TRANSPORT_UNSET' value='0'/>
      <enumerator name='SA2A_TRANSPORT_UCX' value='1'/>
      <enumerator name='SA2A_TRANSPORT_VERBS' value='2'/>
      <enumerator name='SA2A_TRANSPORT_TCP' value='3'/>
      <enumerator name='SA2A_TRANSPORT_AUTO' value='4'/>
    </enum-decl>
    <class-decl name='sa2a_comm_params' size-in-bits='1152' is-struct='yes' visibility='default' id='be577fc0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bootstrap' type-id='39b20153' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='rank' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='n_ranks' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='transport' type-id='95735164' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='progress' type-id='60f83186' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='share' type-id='977eb7d1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='log_level' type-id='7dec8ad6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='spin_us' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='peer_timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='launch_timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cuda_copy' type-id='977eb7d1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='memory_limit' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='cuda_memory_limit' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='settings' type-id='c3167ded' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='n_settings' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='allgather' type-id='5d116c4b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='allgather_arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='log' type-id='278eea15' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='log_arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='cuda' type-id='a3fa5d2e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='idle' type-id='c6155411' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='idle_arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_cuda_params' size-in-bits='192' is-struct='yes' visibility='default' id='1830a4a1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='device' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='n_peer_devices' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='peer_devices' type-id='6d60f45d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_setting' size-in-bits='128' is-struct='yes' visibility='default' id='fd2a58eb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_allgather_fn' type-id='24966f97' id='5d116c4b'/>
    <typedef-decl name='sa2a_bootstrap_t' type-id='7af42824' id='39b20153'/>
    <typedef-decl name='sa2a_comm_params_t' type-id='be577fc0' id='eac9ddde'/>
    <typedef-decl name='sa2a_idle_fn' type-id='0bec2760' id='c6155411'/>
    <typedef-decl name='sa2a_log_fn' type-id='b42e4d85' id='278eea15'/>
    <typedef-decl name='sa2a_log_level_t' type-id='b143d8d1' id='7dec8ad6'/>
    <typedef-decl name='sa2a_progress_t' type-id='938b1179' id='60f83186'/>
    <typedef-decl name='sa2a_setting_t' type-id='fd2a58eb' id='e43ed245'/>
    <typedef-decl name='sa2a_switch_t' type-id='d056385e' id='977eb7d1'/>
    <typedef-decl name='sa2a_transport_t' type-id='58d9b6b3' id='95735164'/>
    <pointer-type-def type-id='9b3b543e' size-in-bits='64' id='0bec2760'/>
    <qualified-type-def type-id='95e97e5e' const='yes' id='2448a865'/>
    <pointer-type-def type-id='2448a865' size-in-bits='64' id='6d60f45d'/>
    <qualified-type-def type-id='eac9ddde' const='yes' id='184a938e'/>
    <pointer-type-def type-id='184a938e' size-in-bits='64' id='e1666b2c'/>
    <qualified-type-def type-id='1830a4a1' const='yes' id='175ea2f0'/>
    <pointer-type-def type-id='175ea2f0' size-in-bits='64' id='a3fa5d2e'/>
    <qualified-type-def type-id='e43ed245' const='yes' id='e57d3255'/>
    <pointer-type-def type-id='e57d3255' size-in-bits='64' id='c3167ded'/>
    <pointer-type-def type-id='ce1aacf3' size-in-bits='64' id='24966f97'/>
    <pointer-type-def type-id='ae1f2cf0' size-in-bits='64' id='f5139b2e'/>
    <pointer-type-def type-id='65ecc569' size-in-bits='64' id='b42e4d85'/>
    <function-decl name='sa2a_comm_create_loopback' mangled-name='sa2a_comm_create_loopback' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_create_loopback@@SA2A_0'>
      <parameter type-id='e1666b2c'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='f5139b2e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_create' mangled-name='sa2a_comm_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_create@@SA2A_0'>
      <parameter type-id='e1666b2c'/>
      <parameter type-id='f5139b2e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-type size-in-bits='64' id='9b3b543e'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='c894953d'/>
    </function-type>
    <function-type size-in-bits='64' id='ce1aacf3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='65ecc569'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='7dec8ad6'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='cuda.c' language='LANG_C11'>
    <class-decl name='sa2a_cuda_chunk' size-in-bits='256' is-struct='yes' visibility='default' id='b8911e18'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='meta' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='meta_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='len' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_cuda_chunk_t' type-id='b8911e18' id='aa44bd54'/>
    <typedef-decl name='sa2a_stream_t' type-id='075513f9' id='5adf4461'/>
    <pointer-type-def type-id='20f43441' size-in-bits='64' id='075513f9'/>
    <pointer-type-def type-id='c894953d' size-in-bits='64' id='d8e6b335'/>
    <qualified-type-def type-id='aa44bd54' const='yes' id='e024dfc4'/>
    <pointer-type-def type-id='e024dfc4' size-in-bits='64' id='c80c83aa'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43441'/>
    <class-decl name='sa2a_batch' is-struct='yes' visibility='default' is-declaration-only='yes' id='22ac543c'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a1'/>
    <function-decl name='sa2a_cuda_buffer_alloc' mangled-name='sa2a_cuda_buffer_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_buffer_alloc@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='06087213'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='0cb1330c'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_buffer_access' mangled-name='sa2a_cuda_buffer_access' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_buffer_access@@SA2A_0'>
      <parameter type-id='06f33097'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='d8e6b335'/>
      <parameter type-id='d8e6b335'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_buffer_hold' mangled-name='sa2a_cuda_buffer_hold' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_buffer_hold@@SA2A_0'>
      <parameter type-id='5829186e'/>
      <parameter type-id='5adf4461'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_cuda_buffer_release' mangled-name='sa2a_cuda_buffer_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_buffer_release@@SA2A_0'>
      <parameter type-id='5829186e'/>
      <parameter type-id='5adf4461'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_cuda_batch_acquire' mangled-name='sa2a_cuda_batch_acquire' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_batch_acquire@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <parameter type-id='5adf4461'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_insert' mangled-name='sa2a_cuda_insert' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_insert@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='c80c83aa'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5adf4461'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_insert_buffer' mangled-name='sa2a_cuda_insert_buffer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_insert_buffer@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5829186e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5adf4461'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_begin_run' mangled-name='sa2a_cuda_begin_run' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_begin_run@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='5adf4461'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_end_run' mangled-name='sa2a_cuda_end_run' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_end_run@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='5adf4461'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_cuda_copy_to_host' mangled-name='sa2a_cuda_copy_to_host' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_cuda_copy_to_host@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='exchange.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='1984' id='a0c478a3'>
      <subrange length='248' type-id='f0981eeb' id='c670fc1b'/>
    </array-type-def>
    <class-decl name='sa2a_error' size-in-bits='2048' is-struct='yes' visibility='default' id='2a3b8e91'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='status' type-id='cf973277' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='peer' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='text' type-id='a0c478a3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_exchange_params' size-in-bits='832' is-struct='yes' visibility='default' id='8d46b36b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op_id' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dsts' type-id='6d60f45d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='n_dsts' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='srcs' type-id='6d60f45d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='n_srcs' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='alignment' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='done' type-id='1ab120ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='alloc' type-id='4fa15f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='free' type-id='5bf0a5a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='alloc_arg' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='group' type-id='008da4dc' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_poll_entry' size-in-bits='256' is-struct='yes' visibility='default' id='6e2e5db3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='ex' type-id='5f28cb1b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='events' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='src' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dst' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='found' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='plan' type-id='d5132391' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_alloc_fn' type-id='71b26e6e' id='4fa15f08'/>
    <typedef-decl name='sa2a_done_fn' type-id='35c60363' id='1ab120ef'/>
    <typedef-decl name='sa2a_error_t' type-id='2a3b8e91' id='1e7c96ff'/>
    <typedef-decl name='sa2a_exchange_params_t' type-id='8d46b36b' id='83180309'/>
    <typedef-decl name='sa2a_free_fn' type-id='1f6ac5aa' id='5bf0a5a5'/>
    <typedef-decl name='sa2a_group_t' type-id='556f36cc' id='cb9f60ce'/>
    <typedef-decl name='sa2a_poll_entry_t' type-id='6e2e5db3' id='035d2aab'/>
    <qualified-type-def type-id='83180309' const='yes' id='0b6ab2d9'/>
    <pointer-type-def type-id='0b6ab2d9' size-in-bits='64' id='ebf7b489'/>
    <qualified-type-def type-id='4f1bde50' const='yes' id='b393e580'/>
    <pointer-type-def type-id='b393e580' size-in-bits='64' id='5bd28a9e'/>
    <qualified-type-def type-id='cb9f60ce' const='yes' id='f79d411e'/>
    <pointer-type-def type-id='f79d411e' size-in-bits='64' id='008da4dc'/>
    <pointer-type-def type-id='1e7c96ff' size-in-bits='64' id='b1ce6dd8'/>
    <pointer-type-def type-id='035d2aab' size-in-bits='64' id='bf8a2d56'/>
    <pointer-type-def type-id='c02e0df7' size-in-bits='64' id='35c60363'/>
    <pointer-type-def type-id='65c9a2a8' size-in-bits='64' id='1f6ac5aa'/>
    <pointer-type-def type-id='372c10fc' size-in-bits='64' id='71b26e6e'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a2'/>
    <function-decl name='sa2a_exchange_create' mangled-name='sa2a_exchange_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_create@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='ebf7b489'/>
      <parameter type-id='fe37de23'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_exchange_cancel' mangled-name='sa2a_exchange_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_cancel@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_exchange_destroy' mangled-name='sa2a_exchange_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_destroy@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_exchange_user' mangled-name='sa2a_exchange_user' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_user@@SA2A_0'>
      <parameter type-id='5bd28a9e'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='sa2a_exchange_status' mangled-name='sa2a_exchange_status' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_status@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='b1ce6dd8'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_exchange_name_sources' mangled-name='sa2a_exchange_name_sources' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_name_sources@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='6d60f45d'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_exchange_sources' mangled-name='sa2a_exchange_sources' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_sources@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='7292109c'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='sa2a_wait' mangled-name='sa2a_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_wait@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_poll' mangled-name='sa2a_poll' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_poll@@SA2A_0'>
      <parameter type-id='bf8a2d56'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_exchange_poll' mangled-name='sa2a_exchange_poll' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_poll@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='90421557'/>
      <return type-id='cf973277'/>
    </function-decl>
    <class-decl name='sa2a_group' is-struct='yes' visibility='default' is-declaration-only='yes' id='556f36cc'/>
    <function-type size-in-bits='64' id='c02e0df7'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='cf973277'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='65c9a2a8'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='372c10fc'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='eaa32e2f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='extract.c' language='LANG_C11'>
    <qualified-type-def type-id='d6afa545' const='yes' id='997b6315'/>
    <pointer-type-def type-id='997b6315' size-in-bits='64' id='dc3d3c2d'/>
    <pointer-type-def type-id='24d0b54e' size-in-bits='64' id='588d8c6c'/>
    <pointer-type-def type-id='7e55c3a4' size-in-bits='64' id='a8a81041'/>
    <class-decl name='sa2a_batch' is-struct='yes' visibility='default' is-declaration-only='yes' id='22ac543d'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a3'/>
    <function-decl name='sa2a_extract' mangled-name='sa2a_extract' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_extract@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='588d8c6c'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_batch_source' mangled-name='sa2a_batch_source' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_source@@SA2A_0'>
      <parameter type-id='dc3d3c2d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sa2a_batch_count' mangled-name='sa2a_batch_count' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_count@@SA2A_0'>
      <parameter type-id='dc3d3c2d'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='sa2a_batch_is_last' mangled-name='sa2a_batch_is_last' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_is_last@@SA2A_0'>
      <parameter type-id='dc3d3c2d'/>
      <return type-id='c894953d'/>
    </function-decl>
    <function-decl name='sa2a_batch_read' mangled-name='sa2a_batch_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_read@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <parameter type-id='a8a81041'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_batch_next' mangled-name='sa2a_batch_next' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_next@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <parameter type-id='a8a81041'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_batch_evict' mangled-name='sa2a_batch_evict' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_evict@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_batch_release' mangled-name='sa2a_batch_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_release@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='insert.c' language='LANG_C11'>
    <class-decl name='sa2a_segment' size-in-bits='128' is-struct='yes' visibility='default' id='c7b07c26'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='len' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_segment_t' type-id='c7b07c26' id='b45cee00'/>
    <typedef-decl name='sa2a_writer_t' type-id='fba33faa' id='6566a796'/>
    <qualified-type-def type-id='b45cee00' const='yes' id='0f8a5f30'/>
    <pointer-type-def type-id='0f8a5f30' size-in-bits='64' id='90d3b5ee'/>
    <pointer-type-def type-id='6566a796' size-in-bits='64' id='8e7de7e9'/>
    <pointer-type-def type-id='8e7de7e9' size-in-bits='64' id='1333d7f9'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a4'/>
    <function-decl name='sa2a_insert' mangled-name='sa2a_insert' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_reserve' mangled-name='sa2a_writer_reserve' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_reserve@@SA2A_0'>
      <parameter type-id='8e7de7e9'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_commit' mangled-name='sa2a_writer_commit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_commit@@SA2A_0'>
      <parameter type-id='8e7de7e9'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_insert_slowly' mangled-name='sa2a_insert_slowly' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert_slowly@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_insert_gather' mangled-name='sa2a_insert_gather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert_gather@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='90d3b5ee'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_insert_wrapped' mangled-name='sa2a_insert_wrapped' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert_wrapped@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5bf0a5a5'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_insert_buffer' mangled-name='sa2a_insert_buffer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert_buffer@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5829186e'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_flush' mangled-name='sa2a_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_flush@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_insert_finished_for' mangled-name='sa2a_insert_finished_for' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert_finished_for@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_insert_finished' mangled-name='sa2a_insert_finished' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_insert_finished@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_open' mangled-name='sa2a_writer_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_open@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='1333d7f9'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_reserve_slowly' mangled-name='sa2a_writer_reserve_slowly' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_reserve_slowly@@SA2A_0'>
      <parameter type-id='8e7de7e9'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_commit_slowly' mangled-name='sa2a_writer_commit_slowly' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_commit_slowly@@SA2A_0'>
      <parameter type-id='8e7de7e9'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_flush' mangled-name='sa2a_writer_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_flush@@SA2A_0'>
      <parameter type-id='8e7de7e9'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_writer_close' mangled-name='sa2a_writer_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_writer_close@@SA2A_0'>
      <parameter type-id='8e7de7e9'/>
      <return type-id='cf973277'/>
    </function-decl>
    <class-decl name='sa2a_writer' is-struct='yes' visibility='default' is-declaration-only='yes' id='fba33faa'/>
  </abi-instr>
  <abi-instr address-size='64' path='inspect.c' language='LANG_C11'>
    <class-decl name='sa2a_comm_counter_set' size-in-bits='1152' is-struct='yes' visibility='default' id='89686e3d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='pool_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='pool_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='used_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='used_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='lent_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='lent_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='held_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='held_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='stalls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='stall_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='device_pool_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='device_pool_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='device_used_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='device_used_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='resident_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='peer_pool_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='peer_resident_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_peer_counters' size-in-bits='896' is-struct='yes' visibility='default' id='7d3e3ca3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='chunks_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='chunks_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='messages_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='messages_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='bytes_inline' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='bytes_shared' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='bytes_transport' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='mappings_refused' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='bytes_staged' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='bytes_copied' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='chunks_routed' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_comm_counters_t' type-id='89686e3d' id='5a0dc2a5'/>
    <typedef-decl name='sa2a_peer_counters_t' type-id='7d3e3ca3' id='1b0776a5'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <pointer-type-def type-id='26a90f95' size-in-bits='64' id='9b23c9ad'/>
    <pointer-type-def type-id='80f4b756' size-in-bits='64' id='7d3cd834'/>
    <pointer-type-def type-id='5a0dc2a5' size-in-bits='64' id='b7582236'/>
    <pointer-type-def type-id='1b0776a5' size-in-bits='64' id='93bf08c6'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a5'/>
    <function-decl name='sa2a_exchange_describe' mangled-name='sa2a_exchange_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_exchange_describe@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_placement' mangled-name='sa2a_comm_placement' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_placement@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_transport' mangled-name='sa2a_comm_transport' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_transport@@SA2A_0'>
      <parameter type-id='e1ff4339'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sa2a_comm_transport_detail' mangled-name='sa2a_comm_transport_detail' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_transport_detail@@SA2A_0'>
      <parameter type-id='e1ff4339'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sa2a_comm_transport_reason' mangled-name='sa2a_comm_transport_reason' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_transport_reason@@SA2A_0'>
      <parameter type-id='e1ff4339'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sa2a_comm_path' mangled-name='sa2a_comm_path' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_path@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sa2a_comm_setting' mangled-name='sa2a_comm_setting' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_setting@@SA2A_0'>
      <parameter type-id='e1ff4339'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='7d3cd834'/>
      <parameter type-id='7d3cd834'/>
      <parameter type-id='7d3cd834'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_peer_status' mangled-name='sa2a_comm_peer_status' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_peer_status@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='b1ce6dd8'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_peer_counters' mangled-name='sa2a_comm_peer_counters' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_peer_counters@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='93bf08c6'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_counters' mangled-name='sa2a_comm_counters' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_counters@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='b7582236'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_comm_counters_json' mangled-name='sa2a_comm_counters_json' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_comm_counters_json@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='cf973277'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='items.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='b59d7dce' size-in-bits='8256' id='0132bb65'>
      <subrange length='129' type-id='f0981eeb' id='5aadf557'/>
    </array-type-def>
    <class-decl name='sa2a_pusher' size-in-bits='8256' is-struct='yes' visibility='default' id='d1e6816e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='n_slots' type-id='0132bb65' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_pusher_t' type-id='d1e6816e' id='e8a666ce'/>
    <pointer-type-def type-id='e8a666ce' size-in-bits='64' id='96d8d005'/>
    <pointer-type-def type-id='96d8d005' size-in-bits='64' id='a64fb9fd'/>
    <class-decl name='sa2a_batch' is-struct='yes' visibility='default' is-declaration-only='yes' id='22ac543e'/>
    <class-decl name='sa2a_exchange' is-struct='yes' visibility='default' is-declaration-only='yes' id='b470a9a6'/>
    <function-decl name='sa2a_pusher_open' mangled-name='sa2a_pusher_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_pusher_open@@SA2A_0'>
      <parameter type-id='5f28cb1b'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='a64fb9fd'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_pusher_push' mangled-name='sa2a_pusher_push' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_pusher_push@@SA2A_0'>
      <parameter type-id='96d8d005'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_pusher_flush' mangled-name='sa2a_pusher_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_pusher_flush@@SA2A_0'>
      <parameter type-id='96d8d005'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_pusher_close' mangled-name='sa2a_pusher_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_pusher_close@@SA2A_0'>
      <parameter type-id='96d8d005'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_batch_next_items' mangled-name='sa2a_batch_next_items' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_batch_next_items@@SA2A_0'>
      <parameter type-id='24d0b54e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <parameter type-id='78c01427'/>
      <return type-id='cf973277'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='plan.c' language='LANG_C11'>
    <class-decl name='sa2a_plan_message' size-in-bits='192' is-struct='yes' visibility='default' id='42b8d2b6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='src' type-id='95e97e5e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_plan_params' size-in-bits='704' is-struct='yes' visibility='default' id='db03de95'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op_id' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='group' type-id='008da4dc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='dsts' type-id='6d60f45d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='lens' type-id='ee21e71c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='n_dsts' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='srcs' type-id='6d60f45d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='n_srcs' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='done' type-id='159ad76f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_plan_done_fn' type-id='5660302d' id='159ad76f'/>
    <typedef-decl name='sa2a_plan_message_t' type-id='42b8d2b6' id='79190632'/>
    <typedef-decl name='sa2a_plan_params_t' type-id='db03de95' id='e5ed9c8b'/>
    <qualified-type-def type-id='e5ed9c8b' const='yes' id='2ab9db9b'/>
    <pointer-type-def type-id='2ab9db9b' size-in-bits='64' id='f394d7a3'/>
    <qualified-type-def type-id='7d76f5d2' const='yes' id='f4870d42'/>
    <pointer-type-def type-id='f4870d42' size-in-bits='64' id='589a1ab8'/>
    <qualified-type-def type-id='b59d7dce' const='yes' id='d0fa5dde'/>
    <pointer-type-def type-id='d0fa5dde' size-in-bits='64' id='ee21e71c'/>
    <pointer-type-def type-id='79190632' size-in-bits='64' id='37c2aecd'/>
    <pointer-type-def type-id='d27ab5b1' size-in-bits='64' id='5660302d'/>
    <function-decl name='sa2a_plan_create' mangled-name='sa2a_plan_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_create@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='f394d7a3'/>
      <parameter type-id='28213f61'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_cancel' mangled-name='sa2a_plan_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_cancel@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_plan_destroy' mangled-name='sa2a_plan_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_destroy@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_plan_user' mangled-name='sa2a_plan_user' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_user@@SA2A_0'>
      <parameter type-id='589a1ab8'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='sa2a_plan_sources' mangled-name='sa2a_plan_sources' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_sources@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='7292109c'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='sa2a_plan_reserve' mangled-name='sa2a_plan_reserve' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_reserve@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='63e171df'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_write' mangled-name='sa2a_plan_write' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_write@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_send' mangled-name='sa2a_plan_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_send@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_start' mangled-name='sa2a_plan_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_start@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_read' mangled-name='sa2a_plan_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_read@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='37c2aecd'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_read_into' mangled-name='sa2a_plan_read_into' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_read_into@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_wait' mangled-name='sa2a_plan_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_wait@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_plan_describe' mangled-name='sa2a_plan_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_plan_describe@@SA2A_0'>
      <parameter type-id='d5132391'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-type size-in-bits='64' id='d27ab5b1'>
      <parameter type-id='d5132391'/>
      <parameter type-id='cf973277'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='keys.c' language='LANG_C11'>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='ArrowArray' size-in-bits='640' is-struct='yes' visibility='default' id='70f30c37'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='length' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='null_count' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='offset' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='n_buffers' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='n_children' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='buffers' type-id='63e171df' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='children' type-id='4d254e8f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='dictionary' type-id='18988cbf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='release' type-id='25c39576' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='private_data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='ArrowSchema' size-in-bits='576' is-struct='yes' visibility='default' id='d2141ee9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='format' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='metadata' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='flags' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='n_children' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='children' type-id='af7ca5a1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='dictionary' type-id='9f930c51' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='release' type-id='7a5936e0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='private_data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <pointer-type-def type-id='70f30c37' size-in-bits='64' id='18988cbf'/>
    <pointer-type-def type-id='18988cbf' size-in-bits='64' id='4d254e8f'/>
    <pointer-type-def type-id='d2141ee9' size-in-bits='64' id='9f930c51'/>
    <pointer-type-def type-id='9f930c51' size-in-bits='64' id='af7ca5a1'/>
    <qualified-type-def type-id='70f30c37' const='yes' id='155cd8de'/>
    <pointer-type-def type-id='155cd8de' size-in-bits='64' id='9529881c'/>
    <qualified-type-def type-id='d2141ee9' const='yes' id='298f624e'/>
    <pointer-type-def type-id='298f624e' size-in-bits='64' id='d0b7e36c'/>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' size-in-bits='64' id='13956559'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='a42e62b4' size-in-bits='64' id='25c39576'/>
    <pointer-type-def type-id='7b92833e' size-in-bits='64' id='7a5936e0'/>
    <function-decl name='sa2a_arrow_hash' mangled-name='sa2a_arrow_hash' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_arrow_hash@@SA2A_0'>
      <parameter type-id='d0b7e36c'/>
      <parameter type-id='9529881c'/>
      <parameter type-id='13956559'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-type size-in-bits='64' id='a42e62b4'>
      <parameter type-id='18988cbf'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='7b92833e'>
      <parameter type-id='9f930c51'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='reader.c' language='LANG_C11'>
    <class-decl name='ArrowArrayStream' size-in-bits='320' is-struct='yes' visibility='default' id='07025727'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='get_schema' type-id='1243294d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='get_next' type-id='5d1cc2e1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='get_last_error' type-id='cb2463f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='release' type-id='f42bb16e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='private_data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_shuffle_t' type-id='c803a78e' id='b07fd268'/>
    <pointer-type-def type-id='07025727' size-in-bits='64' id='a2c1fcbf'/>
    <pointer-type-def type-id='c3391309' size-in-bits='64' id='cb2463f5'/>
    <pointer-type-def type-id='f1320f05' size-in-bits='64' id='5d1cc2e1'/>
    <pointer-type-def type-id='db56b3c1' size-in-bits='64' id='1243294d'/>
    <pointer-type-def type-id='b07fd268' size-in-bits='64' id='4d2f5405'/>
    <pointer-type-def type-id='f9c31da4' size-in-bits='64' id='f42bb16e'/>
    <class-decl name='sa2a_shuffle' is-struct='yes' visibility='default' is-declaration-only='yes' id='c803a78e'/>
    <function-decl name='sa2a_arrow_read' mangled-name='sa2a_arrow_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_arrow_read@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='d0b7e36c'/>
      <parameter type-id='a2c1fcbf'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-type size-in-bits='64' id='c3391309'>
      <parameter type-id='a2c1fcbf'/>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='f1320f05'>
      <parameter type-id='a2c1fcbf'/>
      <parameter type-id='18988cbf'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='db56b3c1'>
      <parameter type-id='a2c1fcbf'/>
      <parameter type-id='9f930c51'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='f9c31da4'>
      <parameter type-id='a2c1fcbf'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='writer.c' language='LANG_C11'>
    <class-decl name='sa2a_arrow_params' size-in-bits='384' is-struct='yes' visibility='default' id='4809b1d1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='schema' type-id='d0b7e36c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='keys' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='n_keys' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='partition_column' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_arrow_params_t' type-id='4809b1d1' id='4aeaaf5d'/>
    <typedef-decl name='sa2a_arrow_writer_t' type-id='b3fcff74' id='d604fcb4'/>
    <qualified-type-def type-id='4aeaaf5d' const='yes' id='717e9a4d'/>
    <pointer-type-def type-id='717e9a4d' size-in-bits='64' id='114d1025'/>
    <pointer-type-def type-id='d604fcb4' size-in-bits='64' id='b9ca6447'/>
    <pointer-type-def type-id='b9ca6447' size-in-bits='64' id='e69c1797'/>
    <class-decl name='sa2a_shuffle' is-struct='yes' visibility='default' is-declaration-only='yes' id='c803a78f'/>
    <class-decl name='sa2a_arrow_writer' is-struct='yes' visibility='default' is-declaration-only='yes' id='b3fcff74'/>
    <function-decl name='sa2a_arrow_insert' mangled-name='sa2a_arrow_insert' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_arrow_insert@@SA2A_0'>
      <parameter type-id='b9ca6447'/>
      <parameter type-id='9529881c'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_arrow_insert_stream' mangled-name='sa2a_arrow_insert_stream' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_arrow_insert_stream@@SA2A_0'>
      <parameter type-id='b9ca6447'/>
      <parameter type-id='a2c1fcbf'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_arrow_writer_open' mangled-name='sa2a_arrow_writer_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_arrow_writer_open@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='114d1025'/>
      <parameter type-id='e69c1797'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_arrow_writer_close' mangled-name='sa2a_arrow_writer_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_arrow_writer_close@@SA2A_0'>
      <parameter type-id='b9ca6447'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='group.c' language='LANG_C11'>
    <pointer-type-def type-id='cb9f60ce' size-in-bits='64' id='6398243f'/>
    <pointer-type-def type-id='6398243f' size-in-bits='64' id='dd80cd0f'/>
    <function-decl name='sa2a_group_create' mangled-name='sa2a_group_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_group_create@@SA2A_0'>
      <parameter type-id='6d60f45d'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='dd80cd0f'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_group_destroy' mangled-name='sa2a_group_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_group_destroy@@SA2A_0'>
      <parameter type-id='6398243f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_group_size' mangled-name='sa2a_group_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_group_size@@SA2A_0'>
      <parameter type-id='008da4dc'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sa2a_group_rank' mangled-name='sa2a_group_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_group_rank@@SA2A_0'>
      <parameter type-id='008da4dc'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sa2a_group_index' mangled-name='sa2a_group_index' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_group_index@@SA2A_0'>
      <parameter type-id='008da4dc'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='wait.c' language='LANG_C11'>
    <function-decl name='sa2a_skip_idle' mangled-name='sa2a_skip_idle' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_skip_idle@@SA2A_0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='insert.c.2' language='LANG_C11'>
    <class-decl name='sa2a_shuffle_chunk' size-in-bits='320' is-struct='yes' visibility='default' id='c88278f0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='partition' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='meta' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='meta_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_reservation_t' type-id='2117eff9' id='2d92872f'/>
    <typedef-decl name='sa2a_shuffle_chunk_t' type-id='c88278f0' id='7901e6da'/>
    <qualified-type-def type-id='b07fd268' const='yes' id='e9c3bd98'/>
    <pointer-type-def type-id='e9c3bd98' size-in-bits='64' id='b1239f36'/>
    <pointer-type-def type-id='2d92872f' size-in-bits='64' id='76163010'/>
    <pointer-type-def type-id='76163010' size-in-bits='64' id='1eedeb4e'/>
    <pointer-type-def type-id='7901e6da' size-in-bits='64' id='fc1221ab'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43442'/>
    <class-decl name='sa2a_reservation' is-struct='yes' visibility='default' is-declaration-only='yes' id='2117eff9'/>
    <function-decl name='sa2a_shuffle_insert' mangled-name='sa2a_shuffle_insert' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_insert@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_cuda_insert' mangled-name='sa2a_shuffle_cuda_insert' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_cuda_insert@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5adf4461'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_declare' mangled-name='sa2a_shuffle_declare' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_declare@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_reserve_hint' mangled-name='sa2a_shuffle_reserve_hint' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_reserve_hint@@SA2A_0'>
      <parameter type-id='b1239f36'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_reserve' mangled-name='sa2a_shuffle_reserve' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_reserve@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='06087213'/>
      <parameter type-id='fc1221ab'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='1eedeb4e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_reservation_commit' mangled-name='sa2a_reservation_commit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_reservation_commit@@SA2A_0'>
      <parameter type-id='76163010'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_reservation_cuda_commit' mangled-name='sa2a_reservation_cuda_commit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_reservation_cuda_commit@@SA2A_0'>
      <parameter type-id='76163010'/>
      <parameter type-id='5adf4461'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_reservation_release' mangled-name='sa2a_reservation_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_reservation_release@@SA2A_0'>
      <parameter type-id='76163010'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='piece.c' language='LANG_C11'>
    <class-decl name='sa2a_piece' size-in-bits='448' is-struct='yes' visibility='default' id='fd6ff9c5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='chunk' type-id='7e55c3a4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='source' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='handle' type-id='81cb4db1' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_piece_t' type-id='fd6ff9c5' id='91b60a97'/>
    <pointer-type-def type-id='58988f49' size-in-bits='64' id='81cb4db1'/>
    <pointer-type-def type-id='91b60a97' size-in-bits='64' id='790dceb4'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43443'/>
    <function-decl name='sa2a_piece_release' mangled-name='sa2a_piece_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_piece_release@@SA2A_0'>
      <parameter type-id='790dceb4'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_piece_cuda_release' mangled-name='sa2a_piece_cuda_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_piece_cuda_release@@SA2A_0'>
      <parameter type-id='790dceb4'/>
      <parameter type-id='5adf4461'/>
      <return type-id='cf973277'/>
    </function-decl>
    <class-decl name='sa2a_piece_memory' is-struct='yes' visibility='default' is-declaration-only='yes' id='58988f49'/>
  </abi-instr>
  <abi-instr address-size='64' path='shuffle.c' language='LANG_C11'>
    <enum-decl name='sa2a_ownership' id='d5eafb63'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_OWNERS_ROUND_ROBIN' value='0'/>
      <enumerator name='SA2A_OWNERS_CONTIGUOUS' value='1'/>
      <enumerator name='SA2A_OWNERS_TABLE' value='2'/>
    </enum-decl>
    <class-decl name='sa2a_shuffle_counter_set' size-in-bits='640' is-struct='yes' visibility='default' id='3d5f12c6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='chunks_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='host_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='host_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='device_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='device_bytes_peak' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='bytes_to_host' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='bytes_to_file' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='writes_to_file' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sa2a_shuffle_params' size-in-bits='768' is-struct='yes' visibility='default' id='8609ace9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op_id' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='group' type-id='008da4dc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='n_partitions' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='ownership' type-id='1b143bb4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='owners' type-id='6d60f45d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='alignment' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='host_budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='cuda_budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='spill_dir' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='done' type-id='689f5e69' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='pinned_budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='sa2a_ownership_t' type-id='d5eafb63' id='1b143bb4'/>
    <typedef-decl name='sa2a_partition_t' type-id='e7256349' id='ded2096b'/>
    <typedef-decl name='sa2a_shuffle_counters_t' type-id='3d5f12c6' id='ce11b0d2'/>
    <typedef-decl name='sa2a_shuffle_done_fn' type-id='3c904795' id='689f5e69'/>
    <typedef-decl name='sa2a_shuffle_params_t' type-id='8609ace9' id='5016b5d1'/>
    <qualified-type-def type-id='5016b5d1' const='yes' id='e1a8e521'/>
    <pointer-type-def type-id='e1a8e521' size-in-bits='64' id='47e09051'/>
    <pointer-type-def type-id='ded2096b' size-in-bits='64' id='c1200970'/>
    <pointer-type-def type-id='c1200970' size-in-bits='64' id='5f6eb8ae'/>
    <pointer-type-def type-id='ce11b0d2' size-in-bits='64' id='eefe1e21'/>
    <pointer-type-def type-id='4d2f5405' size-in-bits='64' id='b08185fd'/>
    <pointer-type-def type-id='1772b009' size-in-bits='64' id='3c904795'/>
    <class-decl name='sa2a_comm' is-struct='yes' visibility='default' is-declaration-only='yes' id='06a93d0a'/>
    <class-decl name='sa2a_group' is-struct='yes' visibility='default' is-declaration-only='yes' id='556f36cd'/>
    <class-decl name='sa2a_partition' is-struct='yes' visibility='default' is-declaration-only='yes' id='e7256349'/>
    <function-decl name='sa2a_shuffle_create' mangled-name='sa2a_shuffle_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_create@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='47e09051'/>
      <parameter type-id='b08185fd'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_name_senders' mangled-name='sa2a_shuffle_name_senders' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_name_senders@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='6d60f45d'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_insert_finished' mangled-name='sa2a_shuffle_insert_finished' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_insert_finished@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_wait' mangled-name='sa2a_shuffle_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_wait@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_cancel' mangled-name='sa2a_shuffle_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_cancel@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_describe' mangled-name='sa2a_shuffle_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_describe@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='9b23c9ad'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_destroy' mangled-name='sa2a_shuffle_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_destroy@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_n_partitions' mangled-name='sa2a_shuffle_n_partitions' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_n_partitions@@SA2A_0'>
      <parameter type-id='b1239f36'/>
      <return type-id='8f92235e'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_alignment' mangled-name='sa2a_shuffle_alignment' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_alignment@@SA2A_0'>
      <parameter type-id='b1239f36'/>
      <return type-id='b59d7dce'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_owner' mangled-name='sa2a_shuffle_owner' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_owner@@SA2A_0'>
      <parameter type-id='b1239f36'/>
      <parameter type-id='8f92235e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sa2a_partition_open' mangled-name='sa2a_partition_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_partition_open@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='5f6eb8ae'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_partition_drop' mangled-name='sa2a_partition_drop' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_partition_drop@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='8f92235e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_shuffle_counters' mangled-name='sa2a_shuffle_counters' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_shuffle_counters@@SA2A_0'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='eefe1e21'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-type size-in-bits='64' id='1772b009'>
      <parameter type-id='4d2f5405'/>
      <parameter type-id='cf973277'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='store.c' language='LANG_C11'>
    <function-decl name='sa2a_partition_next' mangled-name='sa2a_partition_next' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_partition_next@@SA2A_0'>
      <parameter type-id='c1200970'/>
      <parameter type-id='790dceb4'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_partition_close' mangled-name='sa2a_partition_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_partition_close@@SA2A_0'>
      <parameter type-id='c1200970'/>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='team.c' language='LANG_C11'>
    <enum-decl name='sa2a_datatype' id='b9c8d0e6'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_TYPE_INT32' value='1'/>
      <enumerator name='SA2A_TYPE_UINT32' value='2'/>
      <enumerator name='SA2A_TYPE_INT64' value='3'/>
      <enumerator name='SA2A_TYPE_UINT64' value='4'/>
      <enumerator name='SA2A_TYPE_FLOAT' value='5'/>
      <enumerator name='SA2A_TYPE_DOUBLE' value='6'/>
    </enum-decl>
    <enum-decl name='sa2a_reduction' id='2e5773cb'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='SA2A_REDUCE_SUM' value='1'/>
      <enumerator name='SA2A_REDUCE_MIN' value='2'/>
      <enumerator name='SA2A_REDUCE_MAX' value='3'/>
      <enumerator name='SA2A_REDUCE_AND' value='4'/>
      <enumerator name='SA2A_REDUCE_OR' value='5'/>
    </enum-decl>
    <typedef-decl name='sa2a_datatype_t' type-id='b9c8d0e6' id='82543a39'/>
    <typedef-decl name='sa2a_reduction_t' type-id='2e5773cb' id='db9e514c'/>
    <typedef-decl name='sa2a_team_t' type-id='cdaf2c4c' id='92cbfe80'/>
    <pointer-type-def type-id='b45cee00' size-in-bits='64' id='c8d7532d'/>
    <pointer-type-def type-id='c8d7532d' size-in-bits='64' id='31f7b405'/>
    <pointer-type-def type-id='92cbfe80' size-in-bits='64' id='3fd5084f'/>
    <pointer-type-def type-id='3fd5084f' size-in-bits='64' id='e15c36ff'/>
    <class-decl name='sa2a_team' is-struct='yes' visibility='default' is-declaration-only='yes' id='cdaf2c4c'/>
    <function-decl name='sa2a_team_create' mangled-name='sa2a_team_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_team_create@@SA2A_0'>
      <parameter type-id='ae1f2cf0'/>
      <parameter type-id='008da4dc'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='e15c36ff'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_team_destroy' mangled-name='sa2a_team_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_team_destroy@@SA2A_0'>
      <parameter type-id='3fd5084f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sa2a_barrier' mangled-name='sa2a_barrier' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_barrier@@SA2A_0'>
      <parameter type-id='3fd5084f'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_allgather' mangled-name='sa2a_allgather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_allgather@@SA2A_0'>
      <parameter type-id='3fd5084f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='31f7b405'/>
      <return type-id='cf973277'/>
    </function-decl>
    <function-decl name='sa2a_allreduce' mangled-name='sa2a_allreduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_allreduce@@SA2A_0'>
      <parameter type-id='3fd5084f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='82543a39'/>
      <parameter type-id='db9e514c'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='cf973277'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='error.c' language='LANG_C11'>
    <qualified-type-def type-id='1e7c96ff' const='yes' id='57b4e3cf'/>
    <pointer-type-def type-id='57b4e3cf' size-in-bits='64' id='f6c2c17f'/>
    <type-decl name='variadic parameter type' id='2c1145c5'/>
    <function-decl name='sa2a_status_string' mangled-name='sa2a_status_string' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_status_string@@SA2A_0'>
      <parameter type-id='cf973277'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sa2a_last_error' mangled-name='sa2a_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_last_error@@SA2A_0'>
      <return type-id='f6c2c17f'/>
    </function-decl>
    <function-decl name='sa2a_set_last_error' mangled-name='sa2a_set_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_set_last_error@@SA2A_0'>
      <parameter type-id='cf973277'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='80f4b756'/>
      <parameter is-variadic='yes'/>
      <return type-id='cf973277'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='system.c' language='LANG_C11'>
    <function-decl name='sa2a_version' mangled-name='sa2a_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_version@@SA2A_0'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='text.c' language='LANG_C11'>
    <function-decl name='sa2a_parse_size' mangled-name='sa2a_parse_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sa2a_parse_size@@SA2A_0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='cf973277'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
