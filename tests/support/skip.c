#include "support/skip.h"

#include "support/board.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

static const char *const LACKS[] = {[SKIP_NO_GPU] = "gpu",
                                    [SKIP_NO_RDMA] = "rdma",
                                    [SKIP_NO_ROOT] = "root",
                                    [SKIP_NO_PLATFORM] = "platform",
                                    [SKIP_NO_SOFTWARE] = "software"};

static bool has_word(const char *words, const char *word)
{
    for (size_t len = 0; *words != '\0'; words += len + (words[len] == ' ')) {
        len = strcspn(words, " ");
        if (len == strlen(word) && strncmp(words, word, len) == 0)
            return true;
    }
    return false;
}

/* Prints what is lacking, in a line that CTest looks for, and returns whether that is allowed. */
static bool report_lack(skip_cause_t cause, const char *why)
{
    const char *declared = getenv("TEST_MAY_LACK");
    bool allowed = declared == NULL || has_word(declared, LACKS[cause]);
    dprintf(STDERR_FILENO,
            allowed ? "skipped for lack of %s: %s\n"
                    : "FAILED: TEST_MAY_LACK does not list %s: %s\n",
            LACKS[cause], why);
    return allowed;
}

void skip_test(skip_cause_t cause, const char *why)
{
    if (cause != SKIP_INAPPLICABLE && !report_lack(cause, why))
        FAIL("this skip was not expected: %s", why);
    if (board != NULL)
        board_quit(BOARD_SKIPPED, why);
    cr_skip_test("%s", why);
}

int skip_program(skip_cause_t cause, const char *why)
{
    return cause == SKIP_INAPPLICABLE || report_lack(cause, why) ? EXIT_SKIPPED : EXIT_FAILURE;
}
