#include "support/board.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

board_t *board;

static _Thread_local int thread_rank = -1;
static int process_rank = -1;

static void quit_as_failed(const char *text)
{
    board_quit(BOARD_FAILED, text);
}

void board_open(const world_t *world)
{
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(board != MAP_FAILED);
    board->world = world;
    check_set_handler(quit_as_failed);
}

void board_close(void)
{
    check_set_handler(NULL);
    munmap(board, sizeof(*board));
    board = NULL;
}

void board_name_thread(int rank)
{
    thread_rank = rank;
}

void board_name_process(int rank)
{
    process_rank = rank;
}

void board_post(board_verdict_t verdict, const char *text)
{
    if (atomic_exchange(&board->claimed, true))
        return;
    int rank = thread_rank >= 0 ? thread_rank : process_rank;
    if (rank >= 0)
        snprintf(board->text, sizeof(board->text), "rank %d: %s", rank, text);
    else
        snprintf(board->text, sizeof(board->text), "%s", text);
    board->verdict = verdict; /* last, so whoever sees it sees the text */
}

void board_quit(board_verdict_t verdict, const char *text)
{
    board_post(verdict, text);
    for (;;)
        pause();
}
