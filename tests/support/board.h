/* Private to the harness: the memory that the test shares with its ranks, threads or processes. */
#ifndef TEST_BOARD_H
#define TEST_BOARD_H

#include "support/world.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/types.h>

enum { BOARD_NOTE_BYTES = 16384, BOARD_TEXT_BYTES = 1024 };

typedef enum board_verdict { BOARD_NONE, BOARD_FAILED, BOARD_SKIPPED } board_verdict_t;

typedef struct board_seat {
    _Atomic pid_t pid;
    atomic_uint barriers; /* how many it has entered */
    atomic_bool doomed;   /* the test kills it on purpose */
    atomic_bool stopped;
    atomic_bool gone;
    size_t note_len; /* its part of an allgather, or its address; barriers order these two */
    unsigned char note[BOARD_NOTE_BYTES];
} board_seat_t;

typedef struct board {
    const world_t *world;
    atomic_bool claimed; /* the first verdict stands: later ones tend to be its echoes */
    _Atomic board_verdict_t verdict;
    char text[BOARD_TEXT_BYTES];
    board_seat_t seats[WORLD_MAX_RANKS];
    alignas(max_align_t) unsigned char shared[WORLD_SHARED_BYTES];
} board_t;

/* The running world's. It is global since a check can fail on a thread that the library owns. */
extern board_t *board;

/* Sets up `board`, and sends failed checks to it until board_close(). */
void board_open(const world_t *world);
void board_close(void);

/* Names the rank in what this thread, or any thread of this process, reports. */
void board_name_thread(int rank);
void board_name_process(int rank);

void board_post(board_verdict_t verdict, const char *text);

/* Posts a verdict, and holds the calling thread until the test ends it. */
_Noreturn void board_quit(board_verdict_t verdict, const char *text);

/* The whole life of a rank. A process passes NULL, and joins the job by itself. */
void rank_live(int rank, sa2a_comm_t *comm);

#endif
