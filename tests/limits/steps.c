#include "limits/steps.h"

#include "support/world.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_TRACE = 2, MOST_STEPS = 200000 };

void steps_mark(void)
{
    raise(SIGUSR1);
}

static void fail_in_child(const char *text)
{
    dprintf(STDERR_FILENO, "%s\n", text);
    _exit(EXIT_FAILURE);
}

int steps_count(void (*body)(int size), int size)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitizer's own instructions would be counted");
#endif
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        check_set_handler(fail_in_child);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
            _exit(CANNOT_TRACE);
        body(size);
        _exit(EXIT_FAILURE);
    }

    int status, n_steps = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_TRACE)
        skip_test(SKIP_NO_PLATFORM, "cannot trace a child");
    CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGUSR1);
    do {
        CHECK_EQ(ptrace(PTRACE_SINGLESTEP, child, NULL, NULL), 0);
        CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
        CHECK_LE(++n_steps, MOST_STEPS);
    } while (WSTOPSIG(status) == SIGTRAP);
    CHECK_EQ(WSTOPSIG(status), SIGUSR1);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return n_steps;
}
