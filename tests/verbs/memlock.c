#include "verbs/memlock.h"

#include "support/check.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void memlock_limit(size_t bytes)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}), 0);
    CHECK_EQ(syscall(SYS_capset, &header, none), 0);
}
