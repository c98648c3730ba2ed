/* The host and the network act at every moment of a turn in turn, and the thread must miss nothing.
 * This is also what runs with a fence removed. */
#include "dpa/bench.h"

#include <stdio.h>
#include <unistd.h>

static void (*act)(void);
static unsigned countdown; /* of moments, until it acts */
static unsigned n_prompts;

/* The card's thread cannot report to Criterion. */
static void die(const char *text)
{
    fprintf(stderr, "%s\n", text);
    _exit(1);
}

/* Neither 0, as a blank entry has, nor what the entry held a lap of the ring before. */
static unsigned conn_of_prompt(unsigned number)
{
    return 1 + number % (SA2A_CORE_RING_ENTRIES + 1);
}

static void prompt(void)
{
    bench_prompt(conn_of_prompt(n_prompts++));
    bench->backend.ops->run(&bench->backend);
}

/* It is for no connection, so the core has only to fetch it. */
static void complete(void)
{
    bench_complete((completion_t){DOCA_DPA_DEV_COMP_SEND});
}

static void at_each_moment(void)
{
    sa2a_core_rings_t *rings = bench->backend.rings;
    for (unsigned i = rings->host.events; i != rings->core.events; i++)
        CHECK_THAT(rings->events[i % SA2A_CORE_RING_ENTRIES].conn == conn_of_prompt(i),
                   "an index showed an entry that was not there");
    if (countdown > 0 && --countdown == 0)
        act();
}

static void expect_rest(void)
{
    sa2a_core_rings_t *rings = bench->backend.rings;
    double_settle(bench->dpa);
    CHECK_THAT(rings->core.commands == n_prompts, "the thread slept with a command waiting");
    CHECK_THAT(rings->core.events == n_prompts, "the core obeyed an entry that was not there");
    CHECK_THAT(bench->completions->n_acked == bench->completions->n_raised,
               "the thread slept with a completion waiting");
    CHECK_EQ(bench->window.answer, bench->n_rings);
    CHECK_EQ(bench->host_event->value, sa2a_dpa_progress(&rings->core));
    while (sa2a_rings_events(rings) > 0)
        sa2a_rings_take(rings);
    bench_settle();
}

/* `first` wakes the thread, and `second` comes while it is awake. */
static void race(void (*first)(void), void (*second)(void))
{
    act = second;
    unsigned nth = 0;
    do {
        double_lock();
        countdown = ++nth;
        first();
        double_unlock();
        double_settle(bench->dpa);
        if (countdown > 0) {
            countdown = 0;
            act = NULL;
        }
        expect_rest();
    } while (act != NULL);
    CHECK_LE(10, nth);
}

Test(races, whenever_a_command_or_a_completion_comes_it_is_seen_whole_and_without_another_ring)
{
    check_set_handler(die);
    bench_open();
    the_double.tolerant = false;
    the_double.at_each_moment = at_each_moment;
    race(prompt, prompt);
    race(prompt, complete);
    race(complete, prompt);
    race(complete, complete);
    bench_close();
}
