/* UCX, loaded at run time. Linking it would let it take the host's signal handlers and patch its
 * libc before any code of ours could ask it not to. */
#ifndef SA2A_COMM_UCX_LIBRARY_H
#define SA2A_COMM_UCX_LIBRARY_H

#include "util/base.h"

#include <stdarg.h>
#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>

/* These are in <ucs/debug/log_def.h> and <ucs/sys/sock.h>, which later versions write in GNU C. A
 * handler returns whether the message goes on to the next. */
typedef int (*sa2a_ucx_log_fn)(const char *file, unsigned line, const char *function, int level,
                               const void *component, const char *format, va_list args);
void ucs_log_push_handler(sa2a_ucx_log_fn handler);
void ucs_log_pop_handler(void);
void ucs_close_fd(int *fd_p);

/* clang-format off */
#define SA2A_UCX_FUNCTIONS(X) \
    X(ucp_am_recv_data_nbx) X(ucp_am_send_nbx) X(ucp_cleanup) X(ucp_config_modify) \
    X(ucp_config_print) X(ucp_config_read) X(ucp_config_release) \
    X(ucp_context_print_info) X(ucp_context_query) \
    X(ucp_ep_close_nbx) X(ucp_ep_create) X(ucp_ep_flush_nbx) X(ucp_ep_print_info) \
    X(ucp_get_version_string) X(ucp_init_version) X(ucp_mem_map) X(ucp_mem_unmap) \
    X(ucp_request_check_status) X(ucp_request_free) X(ucp_worker_arm) X(ucp_worker_create) \
    X(ucp_worker_destroy) X(ucp_worker_get_address) X(ucp_worker_get_efd) X(ucp_worker_progress) \
    X(ucp_worker_release_address) X(ucp_worker_set_am_recv_handler) \
    X(ucs_async_modify_handler) X(ucs_close_fd) X(ucs_log_pop_handler) X(ucs_log_push_handler) \
    X(ucs_status_string)
/* clang-format on */

typedef struct sa2a_ucx_library {
#define SA2A_UCX_POINTER(name) __typeof__(name) *(name);
    SA2A_UCX_FUNCTIONS(SA2A_UCX_POINTER)
#undef SA2A_UCX_POINTER
} sa2a_ucx_library_t;

/* Valid once sa2a_ucx_load() has succeeded. */
extern sa2a_ucx_library_t sa2a_ucx;

sa2a_status_t sa2a_ucx_load(void);

bool sa2a_ucx_is_before(const char *version);

#endif
