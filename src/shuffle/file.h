/* The spill file, which has no name. As in an external sort, it is a series of runs, each sorted by
 * partition and then by order, and reading a partition merges them.
 *
 * A run is a series of blocks, each with some small chunks or one large one. Only the blocks' keys
 * and checksums stay in memory, so the index grows with the bytes and not with the chunks. */
#ifndef SA2A_SHUFFLE_FILE_H
#define SA2A_SHUFFLE_FILE_H

#include "shuffle/piece.h"

typedef struct sa2a_spill_file sa2a_spill_file_t;

typedef struct sa2a_spill_usage {
    uint64_t bytes, writes; /* in the file */
    uint64_t index_bytes;   /* in memory */
} sa2a_spill_usage_t;

sa2a_status_t sa2a_spill_file_create(const char *directory, size_t alignment,
                                     sa2a_spill_file_t **file_p);

/* NULL is ignored. */
void sa2a_spill_file_destroy(sa2a_spill_file_t *file);

const sa2a_spill_usage_t *sa2a_spill_file_usage(const sa2a_spill_file_t *file);
int sa2a_spill_file_descriptor(const sa2a_spill_file_t *file);

/* ---- Writing, by one thread. After an error the file can only be destroyed. ---- */

/* The chunks of a run are appended in sorted order, and there is at least one. They must stay
 * valid until it has ended. */
sa2a_status_t sa2a_spill_file_begin_run(sa2a_spill_file_t *file);
sa2a_status_t sa2a_spill_file_append(sa2a_spill_file_t *file, const sa2a_held_chunk_t *chunk);
sa2a_status_t sa2a_spill_file_end_run(sa2a_spill_file_t *file);

/* ---- Reading, by any threads, once the last run has ended ---- */

/* What the runs have of one partition. A zeroed merge is empty. */
typedef struct sa2a_merge {
    sa2a_spill_file_t *file;
    uint32_t partition;
    struct sa2a_run_cursor *heap; /* one for each run that has more, with the lowest order first */
    size_t n_cursors;
} sa2a_merge_t;

/* The merge must be closed whatever this returns. */
sa2a_status_t sa2a_merge_open(sa2a_merge_t *merge, sa2a_spill_file_t *file, uint32_t partition);
void sa2a_merge_close(sa2a_merge_t *merge);

/* Returns the order of the next piece, or UINT64_MAX if there is none. */
uint64_t sa2a_merge_order(const sa2a_merge_t *merge);

/* There must be a next piece. An error changes nothing. */
sa2a_status_t sa2a_merge_next(sa2a_merge_t *merge, sa2a_piece_t *piece);

#endif
